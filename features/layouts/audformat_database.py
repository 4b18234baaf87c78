"""audformat databases, in which speaker and label may be in different tables."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from features.corpus.columns import ALIASES, RATING_ALIASES
from features.corpus.listing import RATING, Listing, text
from features.corpus.source import CorpusSource, Role
from features.errors import InputError, some
from features.layouts.named import USED_PARTS
from features.layouts.tree import Tree

KEY = ["file", "start", "end"]
# The part of a table's id that names its split, as in emotion.categories.train.gold_standard.
SPLIT = re.compile(
    r"(?:^|[._-])((?:train|training|dev|devel|development|val|valid|validation|test)\d*)(?=$|[._-])",
    re.IGNORECASE,
)
# CREMA-D also has what listeners heard and saw. These are the labels of its file names.
USUAL_LABELS = {"crema-d": "emotion.categories.desired.emotion"}

Parts = list[tuple[str, Any]]
"""One kind of value: each table's split, or "", and its column."""


def audformat_folder(tree: Tree, source: CorpusSource) -> Listing | None:
    if "db.yaml" not in tree.files:
        return None
    import audformat

    try:
        return list_database(audformat.Database.load(str(tree.root)), tree.root, source)
    except (yaml.YAMLError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{tree.root} is not a sound audformat database: {error}") from None


def list_database(database: Any, root: Path, source: CorpusSource) -> Listing:
    kinds = _kinds_of_value(database, source)
    offered = f"The database {database.name} has {some(kinds, 20)}."
    answers = {
        RATING + target: _choose(kinds, [target, *RATING_ALIASES.get(target.lower(), ())])
        for target in source.targets
    } or {"label": _choose(kinds, _names("label", source, USUAL_LABELS.get(database.name)))}
    speakers = _choose(kinds, _names("speaker", source))
    for role, chosen in [*answers.items(), ("speaker", speakers)]:
        named = source.columns.get("speaker" if role == "speaker" else "label")
        if not chosen and (named or role != "speaker"):
            wanted = role.removeprefix(RATING) if role.startswith(RATING) else named or role
            raise InputError(
                f"The database {database.name} has no column for {wanted}, only "
                f"{some(kinds, 20)}. Choose one: `{_setting(role, 'TABLE.COLUMN')}`."
            )

    tables = [_values(kinds, chosen, role) for role, chosen in answers.items()]
    rows = tables[0]
    for table in tables[1:]:
        rows = rows.merge(table, on=KEY, how="outer", suffixes=("", " too"))
        rows["split"] = rows["split"].fillna(rows.pop("split too"))
    if speakers:
        # A segment has its own speaker, or else its file's.
        named_rows = _values(kinds, speakers, "speaker")
        whole = named_rows[named_rows["start"].isna() & named_rows["end"].isna()].set_index("file")
        own = rows[KEY].merge(named_rows, on=KEY, how="left")["speaker"]
        rows["speaker"] = own.fillna(rows["file"].map(whole["speaker"]))
    if (rows["split"] == "").all():
        del rows["split"]

    kind = database.name if database.name in USED_PARTS else "audformat"
    listing = Listing(kind, root, rows, contents=offered, mapped_roles={"label", "speaker"})
    for role in rows.columns.intersection([*answers, "speaker"]):
        torn = rows[role].fillna("").str.contains("\n")
        listing.mark(torn, f"it has different values of {role.removeprefix(RATING)}")
        if role.startswith(RATING):
            rows[role] = pd.to_numeric(rows[role], errors="coerce")
    used = some(name for chosen in answers.values() for name in chosen)
    listing.notes.append(f"The {'ratings' if source.targets else 'labels'} are from {used}.")
    listing.left_out(sorted(set(database.files) - set(rows["file"])), "without a label")
    if kind in USED_PARTS:
        USED_PARTS[kind](listing, Tree(root, []), source)
    return listing


def _kinds_of_value(database: Any, source: CorpusSource) -> dict[str, Parts]:
    """Each TABLE.COLUMN. Tables that differ only in their split are one, unless one is named."""
    named = {*source.columns.values(), *source.targets}
    kinds: dict[str, Parts] = defaultdict(list)
    for table_id, table in database.tables.items():
        split = SPLIT.search(table_id)
        whole = SPLIT.sub("", table_id, count=1).strip("._-")
        for column_id, column in table.columns.items():
            part = split[1] if split else table.split_id or "", column
            exact = f"{table_id}.{column_id}"
            kinds[exact if exact in named else f"{whole}.{column_id}".lstrip(".")].append(part)
    return kinds


def _names(role: Role, source: CorpusSource, usual: str | None = None) -> list[str]:
    if role in source.columns:
        return list(filter(None, [source.columns[role]]))
    return list(filter(None, [usual, *ALIASES[role]]))


def _choose(kinds: dict[str, Parts], names: Sequence[str]) -> list[str]:
    """The kinds that the first known name stands for: TABLE.COLUMN, a column or a scheme."""
    for name in names:
        for found in (
            [kind for kind in kinds if kind in (name, f"{name}.{name}")],
            [kind for kind in kinds if f".{kind}".lower().endswith(f".{name}".lower())],
            [kind for kind, parts in kinds.items() if parts[0][1].scheme_id == name],
        ):
            if found:
                return found
    return []


def _setting(role: str, name: str) -> str:
    return f"targets: [{name}]" if role.startswith(RATING) else f"columns: {{{role}: {name}}}"


def _values(kinds: dict[str, Parts], chosen: list[str], role: str) -> pd.DataFrame:
    """One row per file or segment. Where one kind gives it several values, each has a line."""
    import audformat

    frames = []
    for split, column in (part for name in chosen for part in kinds[name]):
        values = column.get().dropna()
        index = audformat.utils.to_segmented_index(values.index)
        start, end = (index.get_level_values(name).total_seconds() for name in KEY[1:])
        frame = {
            "file": index.get_level_values("file").astype(str),
            "start": start.where((start > 0) | end.notna()),
            "end": end,
            role: [text(value) for value in values.tolist()],
            "split": split,
        }
        frames.append(pd.DataFrame(frame))
    rows = pd.concat(frames).sort_values("split", ascending=False, kind="stable")
    rows = rows.drop_duplicates([*KEY, role]).reset_index(drop=True)
    if not rows.duplicated(KEY).any():
        return rows
    if len(chosen) > 1:
        raise InputError(
            f"The database's {some(chosen, 12)} disagree. "
            f"Choose one, such as `{_setting(role, chosen[0])}`."
        )
    return rows.groupby(KEY, dropna=False).agg({role: "\n".join, "split": "first"}).reset_index()
