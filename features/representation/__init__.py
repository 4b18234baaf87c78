"""Representations: the values of a sweep's `features` axis."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from features import recipes
from features.corpus import Corpus
from features.recipes.learned import LEARNED_FEATURES
from features.representation.front_ends import FrontEnd, front_end, vectors_of
from features.representation.kinds import (
    Extracted,
    Fused,
    Joined,
    Learned,
    Material,
    Representation,
    Saved,
    extract,
    seconds_left,
    train,
)

__all__ = [
    "FrontEnd",
    "Material",
    "Representation",
    "Saved",
    "expand",
    "extract",
    "front_end",
    "representation_for",
    "seconds_left",
    "train",
    "vectors_of",
]

TABLE = "table"
FUSION = "&"
TABLE_SUFFIXES = (".npz", ".csv", ".tsv", ".parquet", ".arff", ".xlsx", ".jsonl")


def expand(name: str, corpora: Sequence[Corpus]) -> list[str]:
    """The axis values that an entry of `features` stands for on these corpora."""
    if len(parts := _parts(name)) > 1:
        choices = product(*(expand(part, corpora) for part in parts))
        return list(dict.fromkeys(FUSION.join(dict.fromkeys(members)) for members in choices))
    if _is_table(name):
        return [name]
    if all(corpus.table is not None for corpus in corpora):
        return [TABLE]
    return [name] if name in LEARNED_FEATURES else recipes.expand(name)


def representation_for(name: str, material: Material) -> Representation:
    members = [_kind(part)(part, material) for part in _parts(name)]
    return (
        Fused(name, material, members) if len(members) > 1 or members[0].blocks[1:] else members[0]
    )


def _kind(name: str) -> type[Representation]:
    return Learned if name in LEARNED_FEATURES else Joined if _is_table(name) else Extracted


def _parts(name: str) -> list[str]:
    is_file = len(name) < 250 and Path(name).expanduser().exists()
    return [name] if is_file else [part.strip() for part in name.split(FUSION)]


def _is_table(name: str) -> bool:
    return name.lower().endswith(TABLE_SUFFIXES)
