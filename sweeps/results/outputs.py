"""The files in a sweep's folder. New ones are built aside, and never overwrite a user's work."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import pandas as pd
from pydantic import BaseModel

from features.errors import InputError, some
from features.files import hash_file, move_file, read_json
from features.spreadsheet import inert
from sweeps.results import archive
from sweeps.results.store import EARLIER, FINISHED, RUNNING, Store, write_text

RESULTS, WINNERS, PREDICTIONS = "results.csv", "winners.json", "predictions.csv"
SUBMISSION, MODELS = "submission.csv", "models"
MANIFEST = f"store/{FINISHED}"
_MAIN_FILES = (MANIFEST, WINNERS, RESULTS, PREDICTIONS, SUBMISSION, "report.html")
_RECORD = "store/written.json"
_FORMAT1_RECORD = ".report-files-1.json"
# `python -m sweeps.report` makes these again from the store.
_REPORT_FOLDERS = ("figures", "tables")
# Programs read these, so a change to one is damage and not an edit.
_NOT_FOR_EDITING = (f"{MODELS}/", MANIFEST)


class _Record(BaseModel):
    """A sweep's identity, the hash of each output as written, and each corpus's report files."""

    identity: str = ""
    hashes: dict[str, str] = {}
    files: dict[str, list[str]] = {}


def check_folder(out: Path) -> None:
    """Refuse a folder in which a sweep would overwrite, or mix with, what no sweep made."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and a sweep needs a folder. Choose another --out.")
    for path in (out / name for name in (*_REPORT_FOLDERS, MODELS, "store", EARLIER, "mlflow")):
        if path.is_symlink() and not path.is_dir():
            raise InputError(
                f"{path} is a symbolic link to {path.readlink()}, which is not a directory. Mount "
                "its disk, create that directory, or remove the link."
            )
    store = Store(out)
    if store.exists or _has_launch_files(store):
        return
    names = (*_MAIN_FILES[1:], *_REPORT_FOLDERS, MODELS)
    taken = [name for name in names if _is_occupied(out / name)]
    own = ("lock", ".partial-")  # what a launch leaves that is killed as it begins
    if store.folder.is_file() or any(not p.name.startswith(own) for p in store.folder.glob("*")):
        taken.append("store")
    if taken:
        raise InputError(
            f"{out} already has {', '.join(taken)}, which no sweep made. Choose another --out."
        )


def _has_launch_files(store: Store) -> bool:
    """Recognise a store whose FORMAT file is damaged or missing. `Store.create` rewrites it."""
    has_state = any((store.folder / name).is_file() for name in ("FORMAT", FINISHED, RUNNING))
    return has_state and (store.folder / "lock").is_file()


def _is_occupied(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


@contextmanager
def claim(out: Path) -> Iterator[Store]:
    """Take the folder for this launch alone."""
    check_folder(out)
    store = Store(out)
    store.folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(store.folder / "lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another launch is running in {out}. Wait for it, or choose another --out."
        ) from None
    try:
        store.create()
        yield store
    finally:
        lock.release()


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """An empty directory in the store, in which to build outputs for `publish`."""
    (out / "store").mkdir(exist_ok=True)  # A folder under earlier/ may have none.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out / "store") as folder:
        yield Path(folder)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    texts = table.select_dtypes(exclude="number").columns
    safe = table.assign(**{name: table[name].map(inert, na_action="ignore") for name in texts})
    safe.rename(columns=inert).to_csv(path, index=False, lineterminator="\n")


def current_files(out: Path, identity: str) -> dict[str, list[Path]] | None:
    """Each corpus's report files, if this sweep's outputs are all there."""
    record = _record(out)
    if record.identity != identity or not record.hashes:
        return None
    for name, written in record.hashes.items():
        is_damaged = name.startswith(_NOT_FOR_EDITING) and _differs(out / name, written)
        if is_damaged or not _has_content(out / name):
            return None
    return {corpus: _paths(out, names) for corpus, names in record.files.items()}


def publish(
    out: Path,
    staged: Path,
    identity: str | None = None,
    files: Mapping[str, Sequence[Path]] | None = None,
) -> list[str]:
    """Move the staged files into place, and return what the user should be told.

    Without an `identity`, they are further files of the sweep that is there. The outputs of another
    sweep, and any file of unknown origin that is in the way, go to earlier/. A file of this sweep
    that the user has edited stays as it is. If a move fails, the previous outputs are restored.
    """
    record = _record(out)
    names = [p.relative_to(staged).as_posix() for p in sorted(staged.rglob("*")) if p.is_file()]
    notes = []
    with ExitStack() as rollback:
        if identity is not None and identity != record.identity:
            archive_directory = _archive_sweep(out, record, names, rollback)
            record, edited = _Record(identity=identity), []
        else:
            hashes = record.hashes
            changed = [n for n in names if n in hashes and _differs(out / n, hashes[n])]
            edited = [name for name in changed if not name.startswith(_NOT_FOR_EDITING)]
            names = [name for name in names if name not in edited]
            conflicts = [name for name in names if name not in hashes or name in changed]
            archive_directory = _archive_outputs(out, conflicts, rollback)
        for name in names:
            record.hashes[name] = hash_file(staged / name)
            if not (out / name).exists():
                rollback.callback((out / name).unlink, missing_ok=True)
            move_file(staged / name, out / name)
        if files is not None:
            record.files = {c: [p.relative_to(staged).as_posix() for p in files[c]] for c in files}
        _write_record(out, record)
        rollback.pop_all()
    if archive_directory:
        notes.append(f"The earlier outputs are now in {archive_directory}.")
    if edited:
        notes.append(f"Your edits to {some(edited)} stay. Delete a file to have it written anew.")
    return notes


def _archive_sweep(
    out: Path, record: _Record, new_names: Sequence[str], rollback: ExitStack
) -> Path | None:
    """Archive the outputs in `record`, the files at `new_names`, and `record` itself."""
    Store(out).check_in_place()
    _thin_earlier(out)
    names = [*record.hashes, *_format1_files(out), *new_names]
    if not record.identity:  # The record is damaged, or of format 1, which lists no models.
        headers = sorted(out.glob(f"{MODELS}/*/model.json"))
        names += [path.relative_to(out).as_posix() for path in headers]
    names = [*_MAIN_FILES, *map(_model_folder, names), *names]
    directory = _archive_outputs(out, names, rollback, _find_partial_archive(out, record, names))
    if record.hashes:
        if directory:
            rollback.callback((directory / _RECORD).unlink, missing_ok=True)
            _write_record(directory, record)
        rollback.callback(_write_record, out, record)
        (out / _RECORD).unlink()
    return directory


def _archive_outputs(
    out: Path, names: Sequence[str], rollback: ExitStack, directory: Path | None = None
) -> Path | None:
    """Move `names` to `directory`, by default a new one under earlier/ if any of them exists."""
    if file_names := archive.list_files(out, names):
        directory = directory or archive.create_archive(out, rollback)
        archive.archive_files(out, file_names, directory, rollback)
    for name in names:
        archive.remove_empty_directories(out / name)
    return directory


def _find_partial_archive(out: Path, record: _Record, names: Sequence[str]) -> Path | None:
    """Return the directory in which an interrupted launch began to archive the sweep of `record`.

    The manifest is the first file to arrive there, and the record is the last.
    """
    for manifest in sorted((out / EARLIER).glob(f"*/{FINISHED}")):
        directory = manifest.parent
        if (directory / _RECORD).exists() or hash_file(manifest) != record.hashes.get(MANIFEST):
            continue
        remaining = archive.list_files(out, names)
        if not any(archive.get_archived_path(directory, name).exists() for name in remaining):
            return directory
    return None


def _model_folder(name: str) -> str:
    return "/".join(name.split("/")[:2]) if name.startswith(f"{MODELS}/") else name


def _thin_earlier(out: Path) -> None:
    """All but the sweep that is about to join them lose their unedited figures and tables."""
    for folder in (out / EARLIER).glob("*/"):
        for name, written in _record(folder).hashes.items():
            path = folder / name
            is_own = path.resolve() == out.resolve() / EARLIER / folder.name / name  # not by a link
            is_derived = name.partition("/")[0] in _REPORT_FOLDERS
            if is_derived and is_own and path.is_file() and hash_file(path) == written:
                path.unlink()
                with suppress(OSError):  # The folder goes with its last file.
                    path.parent.rmdir()


def _record(out: Path) -> _Record:
    """Return an empty record in place of a missing or damaged one."""
    record = read_json(out / _RECORD, _Record)
    # The folder may come from anyone, and must not make us move files outside it.
    return record if record and all(map(_is_inside, record.hashes)) else _Record()


def _write_record(out: Path, record: _Record) -> None:
    write_text(out / _RECORD, json.dumps(record.model_dump(exclude_defaults=True)))


def _format1_files(out: Path) -> list[str]:
    names = read_json(out / _FORMAT1_RECORD, list[str]) or []
    return [*filter(_is_inside, names), _FORMAT1_RECORD]


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _paths(out: Path, names: Iterable[str]) -> list[Path]:
    return [out / name for name in names if _is_inside(name)]


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _differs(path: Path, written: str) -> bool:
    return _has_content(path) and hash_file(path) != written
