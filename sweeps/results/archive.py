"""Moving outputs to a dated directory under earlier/, which may be on another file system."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

from features.files import move_file
from sweeps.results.store import EARLIER


def list_files(output_directory: Path, names: Iterable[str]) -> list[str]:
    """Return the existing files among `names`, with each directory replaced by its files.

    A symbolic link to a directory is omitted: it stays, so that new outputs go to its target.
    """
    paths: list[Path] = []
    for path in (output_directory / name for name in names):
        if not path.is_dir():
            paths.append(path)
        elif not path.is_symlink():
            paths += [child for child in sorted(path.rglob("*")) if not child.is_dir()]
    existing = (path for path in dict.fromkeys(paths) if path.exists() or path.is_symlink())
    return [path.relative_to(output_directory).as_posix() for path in existing]


def get_archived_path(archive: Path, name: str) -> Path:
    return archive / name.removeprefix("store/")


def create_archive(output_directory: Path, rollback: ExitStack) -> Path:
    (output_directory / EARLIER).mkdir(exist_ok=True)
    prefix = f"{datetime.now():%Y-%m-%d-%H%M%S}-"
    archive = Path(tempfile.mkdtemp(prefix=prefix, dir=output_directory / EARLIER))
    rollback.callback(remove_empty_directories, archive)
    shutil.copymode(output_directory, archive)
    return archive


def archive_files(
    output_directory: Path, names: Sequence[str], archive: Path, rollback: ExitStack
) -> None:
    """Move the files `names` to `archive` in order. Unwinding `rollback` moves them back."""
    for name in names:
        source, destination = output_directory / name, get_archived_path(archive, name)
        move_file(source, destination)
        rollback.callback(move_file, destination, source)


def remove_empty_directories(root: Path) -> None:
    """Remove each directory without files in the tree `root`, unless `root` is a symbolic link."""
    if root.is_dir() and not root.is_symlink():
        for child in root.iterdir():
            remove_empty_directories(child)
        with suppress(OSError):  # It is not empty, or it is a mount point.
            root.rmdir()
