"""Applying a source's choice of files, speakers and labels to a listing."""

import fnmatch
import re
from collections.abc import Iterable

import pandas as pd

from features.corpus.listing import Listing, folded
from features.corpus.source import CorpusSource
from features.errors import InputError, some


def select(listing: Listing, source: CorpusSource) -> None:
    """Tidy, rename and filter the listing's rows in place, noting all that is left out."""
    for column in ("speaker", "label"):
        _merge_spellings(listing, column)
    speakers, labels, files = (listing.rows[column] for column in ("speaker", "label", "file"))
    unknown_speaker, unknown_label = speakers == "", labels == ""

    if source.labels:
        new_names = dict(
            zip(_known("labels", source.labels, labels), source.labels.values(), strict=True)
        )
        labels = labels.map(lambda label: new_names.get(label, label))
        listing.rows["label"] = labels.fillna("")
        _merge_spellings(listing, "label")
        dropped, labels = labels.isna(), listing.rows["label"]
        _keep(listing, ~dropped, "whose label is mapped to null")
    # A row that lacks its speaker or label stays, to be reported as the fault that it is.
    if source.classes is not None:
        chosen = labels.isin(_known("classes", source.classes, labels))
        _keep(listing, chosen | unknown_label, f"not in `classes` ({_names(labels[~chosen])})")
    if source.speakers is not None:
        chosen = speakers.isin(_known("speakers", source.speakers, speakers))
        _keep(listing, chosen | unknown_speaker, f"not in `speakers` ({_names(speakers[~chosen])})")
    if excluded := _known("exclude_speakers", source.exclude_speakers, speakers):
        _keep(listing, ~speakers.isin(excluded), f"of `exclude_speakers` ({some(excluded)})")
    for pattern in source.exclude_files:
        fits = match_files(files, pattern)
        if not (fits.any() or match_files(pd.Series(listing.dropped, dtype=str), pattern).any()):
            raise InputError(f"`exclude_files`: no file fits '{pattern}'. Files: {some(files, 3)}.")
        _keep(listing, ~fits, f"of `exclude_files` ({pattern})")


def _keep(listing: Listing, wanted: "pd.Series[bool]", reason: str) -> None:
    listing.keep(wanted.loc[listing.rows.index], reason)


def _names(values: "pd.Series[str]") -> str:
    return some(sorted(set(values) - {""}), 12)


def match_files(files: "pd.Series[str]", pattern: str) -> "pd.Series[bool]":
    """The files whose path ends with the pattern, taken literally or with its wildcards."""
    pattern = pattern.replace("\\", "/")
    expression = re.compile(rf"(?:^|/)(?:{re.escape(pattern)}$|{fnmatch.translate(pattern)})")
    return files.map(lambda file: bool(expression.search(file))).astype(bool)


def _merge_spellings(listing: Listing, column: str) -> None:
    """Give one spelling to values that differ only in case, spaces or a last full stop."""
    counts = listing.rows[column].value_counts().to_dict()
    spellings: dict[str, list[str]] = {}
    for value in sorted(map(str, counts), key=lambda v: (v.endswith("."), -counts[v], v)):
        spellings.setdefault(folded(value).removesuffix(".") or value.strip(), []).append(value)
    merged = {}
    for values in spellings.values():
        name = " ".join(values[0].split())
        merged.update(dict.fromkeys(values, name))
        if len({value.strip() for value in values}) > 1:
            listing.notes.append(f"Read {some(map(repr, values))} as one {column}, '{name}'.")
    listing.rows[column] = listing.rows[column].map(merged).astype(str)


def _known(key: str, names: Iterable[str], values: "pd.Series[str]") -> list[str]:
    """The corpus's own spelling of each name. A name that it lacks is most likely a slip."""
    spelling = {folded(value): value for value in values.unique()}
    if absent := [name for name in names if folded(name) not in spelling]:
        quote = " Write ids in quotes, such as '03'." if absent[0].isdigit() else ""
        raise InputError(
            f"`{key}` names {some(absent)}, but the corpus has only {_names(values)}.{quote}"
        )
    return [spelling[folded(name)] for name in names]
