"""Turning an openSMILE configuration file into one self-contained text that reads no files."""

import re
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from features.errors import InputError

MAX_LINES = 100_000
MAX_INCLUDE_DEPTH = 16

INCLUDE = re.compile(r"\\\{(.*)\}")
OPTION = re.compile(r"\\cm\[(?P<name>\w+)(?:\(.\))?(?:\{(?P<default>.*?)\})?.*\]")
SECTION = re.compile(r"\[\s*(?P<name>[^:\s]+)\s*:\s*(?P<type>\w+)\s*\]")
INSTANCE = re.compile(r"instance\[(?P<name>.+?)\]\.type\s*=\s*(?P<type>\w+)")
LEVEL = re.compile(r"(?P<side>reader|writer)\.dmLevel\s*=\s*(?P<level>.+)")
AUDIO_SOURCES = ("cWaveSource", "cExternalAudioSource", "cFFmpegSource", "cPortaudioSource")
# Options that the opensmile package always sets, so files written for it need not declare them.
PACKAGE_INCLUDES = {
    "bufferModeRbConf": "BufferModeRb.conf.inc",
    "frameModeFunctionalsConf": "FrameModeFunctionals.conf.inc",
}


class SmileConfig(NamedTuple):
    """Components between the level that takes audio and the level that gives vectors."""

    text: str
    audio_level: str
    output_level: str


def package_folder() -> Path:
    """The configurations of the opensmile package, found without its slow import."""
    spec = find_spec("opensmile")
    assert spec and spec.origin
    return Path(spec.origin).parent / "core" / "config"


def read_config(path: Path, includes: Mapping[str, str] | None = None) -> SmileConfig:
    """Read a file written for SMILExtract or for the opensmile package.

    Its own sources and sinks are dropped, so it neither opens nor overwrites a file. `includes`
    gives the text of includes that are options, such as `frameModeFunctionalsConf`.
    """
    kept: list[str] = []
    written: list[str] = []
    saved: list[str] = []
    audio_level, section = "wave", ""
    given = {"source": "", "sink": "", **(includes or {})}
    for line in _lines(path, given, dict(PACKAGE_INCLUDES), depth=0):
        if len(kept) > MAX_LINES:
            raise InputError(f"{path} has over {MAX_LINES:,} lines, the limit for a configuration.")
        if header := SECTION.match(line):
            section = header["type"]
        if level := LEVEL.match(line):
            if section in AUDIO_SOURCES:
                audio_level = level["level"]
            elif section.endswith("Sink"):
                saved.append(level["level"])
            elif level["side"] == "writer":
                written.append(level["level"])
        instance = INSTANCE.match(line)
        component = instance["type"] if instance else section
        if component not in AUDIO_SOURCES and not component.endswith("Sink"):
            kept.append(line)
    if not written:
        raise InputError(f"{path} is not an openSMILE configuration: no component writes a level.")
    output_level = "func" if "func" in written else (saved or written)[-1]
    return SmileConfig("\n".join(kept), audio_level, output_level)


def _lines(
    path: Path, given: Mapping[str, str], declared: dict[str, str], depth: int
) -> Iterator[str]:
    """A file's lines without comments, and with each include in its place.

    An include that is an option has its text in `given`, or the file it was first `declared` with.
    """
    if depth > MAX_INCLUDE_DEPTH:
        raise InputError(f"{path} includes itself.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    for line in re.sub(r"(?ms)^\s*/\*.*?\*/", "", text).splitlines():
        line = line.strip()
        if not line or line.startswith((";", "//", "#", "%")):
            continue
        if not (include := INCLUDE.match(line)):
            yield line
            continue
        name = include[1]
        if option := OPTION.match(name):
            if option["name"] in given:
                yield from given[option["name"]].splitlines()
                continue
            name = declared.setdefault(option["name"], option["default"] or option["name"])
        yield from _lines(_included_file(path, name), given, declared, depth + 1)


def _included_file(path: Path, name: str) -> Path:
    relative = Path(name.strip().replace("\\", "/"))
    for candidate in (path.parent / relative, package_folder() / "shared" / relative.name):
        if candidate.is_file():
            return candidate
    raise InputError(f"{path} includes {name}, which is not in {path.parent}.")
