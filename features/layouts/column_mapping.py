"""The `columns` setting on a directory, whose reader may have no table to apply it to."""

from features.corpus.columns import ALIASES, plain
from features.corpus.listing import DEFAULTS, Listing
from features.corpus.source import CorpusSource
from features.errors import InputError, some


def apply_column_mapping(listing: Listing, source: CorpusSource) -> None:
    """Apply the keys of `columns` that the layout's reader did not, or raise InputError."""
    rows = listing.rows.copy()
    columns = {plain(name): name for name in rows.columns if name.islower()}
    for role, name in source.columns.items():
        if role in listing.mapped_roles or plain(name or "") in ALIASES.get(role, (role,)):
            continue
        if name is None:
            if role in DEFAULTS:
                listing.rows[role] = DEFAULTS[role]
        elif role in ("speaker", "label") and plain(name) in columns:
            listing.rows[role] = rows[columns[plain(name)]].astype(str)
        else:
            offered = [column for column in columns.values() if rows[column].notna().any()]
            raise InputError(
                f"`columns.{role}` is '{name}', but {listing.root} is read by its layout "
                f"({listing.kind}), which gives only {some(offered, 12)}. To use a column of "
                "your own table, give that table as the corpus's `path` and this directory as "
                f"`audio`. Otherwise remove `columns.{role}`."
            )
