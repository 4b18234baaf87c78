"""A table's cells as text, CSV and LaTeX. Users' text stays text in each."""

import csv
import io
import math
import re
from collections.abc import Iterable

from features.spreadsheet import inert
from sweeps.report.content import Cell, Score, Table

LONG_TABLE = 40  # rows; a float cannot break across pages

_PACKAGES = r"\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx,longtable}"
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # at the start of a row, these two would be options of the line break before
    "*": "{*}",
    "±": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
}


def cell_text(cell: Cell) -> str:
    if _is_empty(cell):
        return ""
    if isinstance(cell, Score):
        text = _shown(cell.value, cell.in_percent)
        if cell.deviation is not None:
            text += f" ± {_shown(cell.deviation, cell.in_percent)}"
        if cell.interval is not None:
            text += " [{}, {}]".format(*(_shown(end, cell.in_percent) for end in cell.interval))
        return text
    return f"{cell:g}" if isinstance(cell, float) else str(cell)


def numeric_columns(table: Table) -> list[bool]:
    return [
        not any(isinstance(row[column], str) and row[column] for row in table.rows)
        for column in range(len(table.columns))
    ]


def as_text(table: Table) -> str:
    """Aligned columns for a terminal."""
    rows = [list(map(cell_text, row)) for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(lines).replace("\N{MINUS SIGN}", "-")


def as_csv(table: Table, caveat: str = "") -> str:
    """A score takes a column per number, so that a spreadsheet can work with it."""
    columns: list[list[object]] = []
    for index, title in enumerate(table.columns):
        cells = [None if _is_empty(row[index]) else row[index] for row in table.rows]
        columns.append(
            [title, *(_plain(c.value, c.in_percent) if isinstance(c, Score) else c for c in cells)]
        )
        scores = [cell if isinstance(cell, Score) else Score(0) for cell in cells]
        further = {
            "std": [score.deviation for score in scores],
            "low": [score.interval and score.interval[0] for score in scores],
            "high": [score.interval and score.interval[1] for score in scores],
        }
        for suffix, values in further.items():
            if any(value is not None for value in values):
                columns.append(
                    [f"{title} {suffix}", *map(_plain, values, (s.in_percent for s in scores))]
                )
    if caveat:
        columns.append(["Evaluation", *[caveat] * len(table.rows)])
    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in zip(*columns, strict=True))
    return text.getvalue()


def as_latex(table: Table) -> str:
    """A float for \\input, shrunk to the line if wider. Long tables break across pages."""
    alignment = "".join("r" if numeric else "l" for numeric in numeric_columns(table))
    head = _latex_row(table.columns, is_marked=False)
    body = [_latex_row(row, at in table.marked) for at, row in enumerate(table.rows)]
    caption = rf"\caption{{{latex_text(table.caption)}}}\label{{tab:{table.name}}}"
    if len(body) > LONG_TABLE:
        opening = [rf"\begin{{longtable}}{{{alignment}}}", caption + r" \\"]
        rule, closing = r"\midrule\endhead", [r"\end{longtable}"]
    else:
        opening = [
            r"\begin{table}[htbp]\centering",
            caption,
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
        ]
        rule, closing = r"\midrule", [r"\end{tabular}}", r"\end{table}"]
    needs = f"% Needs {_PACKAGES}"
    return "\n".join(
        [needs, *opening, r"\toprule", head, rule, *body, r"\bottomrule", *closing, ""]
    )


def latex_document(names: Iterable[str]) -> str:
    """A document that shows these tables, to be compiled in their folder."""
    inputs = [rf"\input{{{name}.tex}}\clearpage" for name in names]
    opening = [r"\documentclass{article}", _PACKAGES, r"\begin{document}"]
    return "\n".join([*opening, *inputs, r"\end{document}", ""])


def latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)  # doubled, these would become ligatures


def _latex_row(row: Iterable[Cell], is_marked: bool) -> str:
    texts = [latex_text(cell_text(cell)) for cell in row]
    return " & ".join(rf"\textbf{{{text}}}" if is_marked else text for text in texts) + r" \\"


def _is_empty(cell: Cell) -> bool:
    value = cell.value if isinstance(cell, Score) else cell
    return value is None or (isinstance(value, float) and math.isnan(value))


def _shown(value: float, in_percent: bool) -> str:
    text = f"{100 * value:z.1f}" if in_percent else f"{value:z.3f}"
    return text.replace("-", "\N{MINUS SIGN}")


def _plain(value: float | None, in_percent: bool) -> float | None:
    return None if value is None else round(100 * value, 4) if in_percent else round(value, 6)
