"""Keeping users' text from running as a formula when a spreadsheet opens our tables."""

import re
from typing import TypeVar, cast

Cell = TypeVar("Cell")

# Text that already starts with apostrophes gets one more, so that `original` can undo it.
FORMULA = re.compile(r"'*\s*[-=+@]")
NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def inert(cell: Cell) -> Cell:
    """Put an apostrophe before text that starts like a formula. Numbers, such as -1, stay."""
    if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell):
        return cast(Cell, f"'{cell}")
    return cell


def original(cell: str) -> str:
    """The text that `inert` was given."""
    return cell[1:] if cell.startswith("'") and inert(cell[1:]) == cell else cell
