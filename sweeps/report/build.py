"""Write a sweep's report.html, tables/ and figures/."""

import base64
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jinja2

from features.files import content_key
from sweeps.report import analyses, tables
from sweeps.report.content import Block, Figure, Folded, Section, Table
from sweeps.report.figures import render
from sweeps.report.sections import finished, methods_sections, unfinished
from sweeps.results import Sweep
from sweeps.results.advice import caveats

# The page shows this many rows of a table. Its CSV has them all.
MAX_ROWS = 300
Files = dict[str, bytes]


def write_report(sweep: Sweep) -> dict[str, list[Path]]:
    """Write into `sweep.out`, which should be a staging folder, as nothing there is spared.

    Returns each corpus's files, with those that all corpora share.
    """
    sections = finished(sweep)
    sections += analyses.sections(sweep)
    sections += methods_sections(sweep)

    files: Files = {}
    owners: dict[str, str | None] = {}
    page = []
    for section in sections:
        labelled, written = _rendered(sweep, section)
        page.append(labelled)
        files |= written
        owners |= dict.fromkeys(written, section.corpus)
    names = ["answer", *(Path(name).stem for name in files if name.endswith(".tex"))]
    paragraphs = (tables.latex_text(" ".join(answer.sentences)) for answer in sweep.answers)
    files["tables/answer.tex"] = ("\n\n".join(paragraphs) + "\n").encode()
    files["tables/all-tables.tex"] = tables.latex_document(names).encode()
    files["report.html"] = _html(sweep, page, files).encode()
    for name, data in files.items():
        (sweep.out / name).parent.mkdir(parents=True, exist_ok=True)
        (sweep.out / name).write_bytes(data)
    return {
        corpus.name: [sweep.out / name for name in files if owners.get(name) in (None, corpus.name)]
        for corpus in sweep.corpora
    }


def unfinished_page(sweep: Sweep) -> str:
    """One page that needs no other file."""
    rendered = [_rendered(sweep, section) for section in unfinished(sweep)]
    files = {name: data for _, own in rendered for name, data in own.items()}
    return _html(sweep, [section for section, _ in rendered], files)


def _rendered(sweep: Sweep, section: Section) -> tuple[Section, Files]:
    """The section with its final names and captions, and its files. Each file holds the caveats."""
    corpora = [corpus for corpus in sweep.corpora if section.corpus in (None, corpus.name)]
    caveat = "; ".join(
        ", ".join(found) if len(corpora) == 1 else f"{corpus.name}: {', '.join(found)}"
        for corpus in corpora
        if (found := caveats(corpus))
    )
    files: Files = {}

    def labelled(block: Block) -> Block:
        if isinstance(block, Folded):
            return replace(block, blocks=list(map(labelled, block.blocks)))
        if not isinstance(block, Table | Figure):
            return block
        name, caption = _file_name(block.name), block.caption + f" ({caveat})" * bool(caveat)
        if section.corpus is not None:
            name, caption = f"{_file_name(section.corpus)}-{name}", f"{section.corpus}. {caption}"
        block = replace(block, name=name, caption=caption)
        if isinstance(block, Table):
            files[f"tables/{name}.tex"] = tables.as_latex(block).encode()
            files[f"tables/{name}.csv"] = tables.as_csv(block, caveat).encode()
        else:
            for suffix, data in render(block.draw, block.size, caveat).items():
                files[f"figures/{name}.{suffix}"] = data
        return block

    return replace(section, blocks=list(map(labelled, section.blocks))), files


def _file_name(name: str) -> str:
    """Safe in a path, a link and LaTeX. Two names never share one."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60]
    return plain if plain == name else f"{plain or 'corpus'}-{content_key(name)[:6]}"


def _html(sweep: Sweep, sections: Sequence[Section], files: Files) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    chapters: dict[str, list[Section]] = {}
    for section in sections:
        chapters.setdefault(section.title, []).extend([section] * bool(section.blocks))
    images = {
        Path(name).stem: base64.b64encode(data).decode()
        for name, data in files.items()
        if name.endswith(".png")
    }
    return environment.get_template("report.html.jinja").render(
        sweep=sweep,
        chapters={title: parts for title, parts in chapters.items() if parts},
        images=images,
        max_rows=MAX_ROWS,
        cell_text=tables.cell_text,
        numeric_columns=tables.numeric_columns,
    )
