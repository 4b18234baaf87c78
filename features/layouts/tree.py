"""The files under a corpus folder, listed once for every layout to look at."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from features.audio import AUDIO_SUFFIXES
from features.corpus.listing import MAX_UTTERANCES
from features.errors import InputError, some

LITTER = (".", "__MACOSX")
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Tree:
    root: Path
    files: list[str]
    """Sorted paths relative to the root, with forward slashes."""

    @cached_property
    def audio(self) -> list[str]:
        files = self.ending(*AUDIO_SUFFIXES)
        if garbled := [ascii(file) for file in files if UNDECODED_BYTE.search(file)]:
            raise InputError(
                f"Names in {self.root} are not in this system's encoding: {some(garbled)}. "
                "Unpack the archive again with its own encoding, or convert them with convmv."
            )
        return files

    def ending(self, *suffixes: str) -> list[str]:
        return [file for file in self.files if file.lower().endswith(suffixes)]


def walk(root: Path) -> Tree:
    """List a folder, following links, without hidden files and what macOS leaves in archives."""
    files: list[str] = []
    pending: list[tuple[Path, str, tuple[Path, ...]]] = [(root, "", ())]
    while pending:
        folder, prefix, ancestors = pending.pop()
        if (real := folder.resolve()) in ancestors:
            continue
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(LITTER):
                    continue
                if entry.is_dir():
                    pending.append((Path(entry), f"{prefix}{entry.name}/", (*ancestors, real)))
                else:
                    files.append(prefix + entry.name)
        if len(files) > MAX_UTTERANCES:
            raise InputError(
                f"{root} holds over {MAX_UTTERANCES:,} files, which is the limit. "
                "Give the corpus's own folder, or a manifest."
            )
    return Tree(root, sorted(files))


def without_suffix(file: str) -> str:
    """Tables often leave out an audio file's suffix, and a name may hold dots of its own."""
    return file.rpartition(".")[0] if file.lower().endswith(AUDIO_SUFFIXES) else file
