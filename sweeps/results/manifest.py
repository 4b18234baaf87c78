"""A whole sweep, and the record from which it is opened again."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from features.errors import InputError
from features.files import read_json
from sweeps.results import format1
from sweeps.results.answer import Answer
from sweeps.results.corpus import CorpusResults
from sweeps.results.store import EARLIER, FINISHED, FORMAT, RUNNING, Store
from sweeps.spec.schema import Spec

LIBRARIES = ("elm-sweeps", "numpy", "scipy", "scikit-learn", "opensmile", "ray", "mlflow", "torch")


@dataclass(frozen=True)
class Sweep:
    """`versions` are those of the libraries that ran it. Until it `is_finished` it has no answers,
    and its corpora have only the configurations that are whole so far."""

    out: Path
    spec: Spec
    corpora: list[CorpusResults]
    versions: dict[str, str]
    is_finished: bool = True

    @cached_property
    def answers(self) -> list[Answer]:
        return [Answer(corpus) for corpus in self.corpora] if self.is_finished else []

    def manifest(self) -> str:
        record = {
            "format": FORMAT,
            "spec": self.spec.model_dump(mode="json", by_alias=True),
            "versions": self.versions,
            "corpora": [corpus.to_dict() for corpus in self.corpora],
        }
        return json.dumps(record)


def versions() -> dict[str, str]:
    found = ((name, next(iter(metadata.distributions(name=name)), None)) for name in LIBRARIES)
    return {name: library.version for name, library in found if library}


def load_results(out: Path | str, unfinished: bool = False) -> Sweep:
    """The finished sweep in an output folder, or in one of the folders under its earlier/.

    With `unfinished`, a running or stopped launch comes first. No code that the spec named is run.
    """
    out = Path(out)
    parent_sweep = _find_parent_sweep(out)
    store = Store(parent_sweep or out)
    path = out / FINISHED if parent_sweep else store.folder / FINISHED
    is_finished = bool(parent_sweep) or not (unfinished and (store.folder / RUNNING).is_file())
    record = _read_manifest(out, path if is_finished else store.folder / RUNNING)
    # Formats 1 and 2 have no such key, and no prior correction.
    spec = Spec.model_validate({"prior_correction": "none", **record["spec"]})
    described = record["corpora"]
    if "format" not in record:
        folds = spec.folds.describe() + " evaluation" * (spec.folds.kind != "column")
        described = [format1.upgraded(c) | {"folds_text": folds} for c in described]
    corpora = [CorpusResults.from_dict(values, store) for values in described]
    for corpus in corpora if is_finished else ():
        if any(map(corpus.ledger.missing, corpus.ledger.units)):
            raise InputError(
                f"{store.folder} lacks some results of {corpus.name}: files are missing or "
                "damaged. Run the same `python -m sweeps.launch` command to compute them again."
            )
    return Sweep(out, spec, corpora, record["versions"], is_finished)


def _find_parent_sweep(out: Path) -> Path | None:
    """Return DIR if `out` is DIR/earlier/NAME. Either earlier/ or `out` may be a symbolic link."""
    for path in (Path(os.path.normpath(out.absolute())), out.resolve()):
        if path.parent.name == EARLIER and (path / FINISHED).is_file():
            return path.parents[1]
    return None


def _read_manifest(out: Path, path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(
            f"{out} holds no finished sweep. Run `python -m sweeps.launch` with this --out first; "
            "an interrupted sweep goes on where it stopped."
        )
    record = read_json(path, dict[str, Any])
    if record is None or not {"spec", "versions", "corpora"} <= record.keys():
        raise InputError(
            f"{path} is damaged. Run that sweep's `python -m sweeps.launch` command again: it "
            "rewrites the file from the stored results."
        )
    return record
