"""Finding the files that a manifest names, though it was written on another system."""

import os
import posixpath
import unicodedata
from pathlib import Path, PureWindowsPath

from features.audio import AUDIO_SUFFIXES


def caseless(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def with_slashes(written: str) -> str:
    return posixpath.normpath(written.replace("\\", "/")) if written else ""


class FileFinder:
    """Looks up paths relative to a folder, listing each directory on the way once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.listed: dict[str, tuple[set[str], dict[str, list[str]]]] = {}

    def find(self, written: str) -> str | None:
        """The path as the disk spells it, whatever its letter case, and with a missing suffix.

        An absolute path from another machine is looked for by its end, the longest first.
        """
        path = with_slashes(written)
        parts = path.split("/")
        if path.startswith("/") and (found := self._follow("/", parts[1:])):
            return found
        foreign = path.startswith("/") or path[1:3] == ":/"
        if foreign and PureWindowsPath(path).drive and Path(path).is_file():
            return path
        starts = range(1, len(parts)) if foreign else [0]
        return next(filter(None, (self._follow("", parts[start:]) for start in starts)), None)

    def _follow(self, folder: str, parts: list[str]) -> str | None:
        for part in parts:
            exact, alike = self._names(folder)
            if part != ".." and part not in exact:
                key = caseless(part)
                spellings = (alike.get(key + suffix) for suffix in ("", *AUDIO_SUFFIXES))
                matches = next(filter(None, spellings), [])
                if len(matches) != 1:
                    return None
                part = matches[0]
            folder += f"{part}/"
        return folder[:-1]

    def _names(self, folder: str) -> tuple[set[str], dict[str, list[str]]]:
        if folder not in self.listed:
            try:
                names = os.listdir(self.root / folder)  # noqa: PTH208
            except OSError:
                names = []
            alike: dict[str, list[str]] = {}
            for name in names:
                alike.setdefault(caseless(name), []).append(name)
            self.listed[folder] = set(names), alike
        return self.listed[folder]
