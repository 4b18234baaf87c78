"""The options with which `features.check` and `features.extract` are told about a corpus."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from features.errors import InputError
from features.parallel import Progress

if TYPE_CHECKING:
    from features.corpus.source import CorpusSource

CorpusPath = Annotated[
    str,
    typer.Argument(
        metavar="PATH", help="A corpus folder, a manifest, a feature table, or a YAML spec."
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="A setting of the corpus, as in a spec: subset=natural, skip_bad=true, "
        "'pattern={label}/{speaker}_*.wav', manifest=labels.csv, columns.label=mood.",
    ),
]


def read_request(path: str, settings: list[str] | None) -> tuple[dict[str, "CorpusSource"], Any]:
    """The corpus at a path, or those of a spec, by name; and the `folds`, if any are given."""
    from features.corpus.source import CorpusSource
    from features.settings import MAX_BYTES, apply_setting, parse_yaml, validated

    file = Path(path).expanduser()
    spec: Any = {"corpora": {file.resolve().stem: {"path": path}}}
    if file.suffix.lower() in (".yaml", ".yml"):
        with file.open("rb") as opened:
            spec = parse_yaml(opened.read(MAX_BYTES + 1), path)
        if not (
            isinstance(spec, dict) and isinstance(spec.get("corpora"), dict) and spec["corpora"]
        ):
            raise InputError(f"{path} names no `corpora`.")
        # Paths in the file are relative to it, and those of --set to the working folder.
        for name, entry in spec["corpora"].items():
            fields = entry if isinstance(entry, dict) else {"path": entry}
            source = validated(CorpusSource, fields, f"{path}, corpus {name}")
            spec["corpora"][name] = source.relative_to(file.parent).model_dump(
                exclude_defaults=True
            )
    for setting in settings or []:
        is_of_spec = setting.startswith(("corpora.", "folds.", "folds="))
        for values in (
            [spec]
            if is_of_spec
            else filter(lambda v: isinstance(v, dict), spec["corpora"].values())
        ):
            apply_setting(values, setting)
    sources = {
        name: validated(
            CorpusSource, entry if isinstance(entry, dict) else {"path": entry}, "--set"
        )
        for name, entry in spec["corpora"].items()
    }
    return sources, spec.get("folds")


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """A bar on a terminal's stderr, which goes when the work is done."""
    from rich import console, progress

    stderr = console.Console(stderr=True)
    with progress.Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
