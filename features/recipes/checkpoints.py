"""Finding a pretrained model's files, in a folder or on the Hugging Face hub, without torch."""

import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from features.errors import InputError
from features.files import cache_folder, content_key, load_array, save_arrays
from features.recipes.hub_download import download_file

# In the order in which transformers prefers them.
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
EXTRACTOR_FILE, PROCESSOR_FILE = "preprocessor_config.json", "processor_config.json"
UNQUANTISED_HINT = (
    "Quantised weights are not supported. Name the model that it was made from, with weights in "
    "float32, float16 or bfloat16."
)


@dataclass(frozen=True)
class Checkpoint:
    """A folder, or a hub repository at one commit, and the file that holds or lists its weights."""

    location: str
    commit: str | None = None
    weights: str = WEIGHT_FILES[0]

    def file(self, name: str, download: bool = True) -> Path | None:
        """None if the model has no file of this name, or if that would take a download to tell."""
        if self.commit is None:
            path = Path(self.location, name)
            return path if path.is_file() else None
        return _hub_file(self.location, name, self.commit, download)

    def first_of(self, names: Sequence[str]) -> str | None:
        """One of these files that the model has. If one is on this machine, no hub is asked."""
        found = (name for ask in (False, True) for name in names if self.file(name, download=ask))
        return next(found, None)

    def existing(self, name: str) -> Path:
        if (path := self.file(name)) is None:
            raise InputError(
                f"{self.location} has no {name}. A speech encoder needs what `save_pretrained` "
                "writes for the model and for its feature extractor."
            )
        return path

    def settings(self, name: str) -> dict[str, Any]:
        path = self.existing(name)
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a JSON object: {error}") from None

    def extractor_settings(self) -> dict[str, Any]:
        """The feature extractor's settings, which a processor saves inside its own file.

        Where both files are there and disagree, transformers goes by the processor's.
        """
        self.first_of([EXTRACTOR_FILE, PROCESSOR_FILE])
        nested: dict[str, Any] = {}
        if self.file(PROCESSOR_FILE, download=False):
            processor = self.settings(PROCESSOR_FILE)
            nested = processor.get("feature_extractor") or processor.get("audio_processor") or {}
        if nested and not self.file(EXTRACTOR_FILE, download=False):
            return nested
        own = self.settings(EXTRACTOR_FILE)
        return nested if any(own.get(key, value) != value for key, value in nested.items()) else own

    def weight_files(self) -> list[Path]:
        if not self.weights.endswith(".json"):
            return [self.existing(self.weights)]
        shards = sorted(set(self.settings(self.weights)["weight_map"].values()))
        return list(map(self.existing, shards))

    def key(self) -> str:
        """A hash of the contents, so a copy in a folder has the key of the model on the hub."""
        files = dict.fromkeys([self.existing(self.weights), *self.weight_files()])
        settings = self.settings("config.json"), self.extractor_settings()
        return content_key(*settings, list(map(_digest, files)))

    def with_weights(self, name: str | None = None) -> "Checkpoint":
        """The checkpoint with that weight file if it has it, and otherwise with any."""
        if name not in WEIGHT_FILES or not self.file(name):
            name = self.first_of(WEIGHT_FILES)
        if name is None:
            raise InputError(f"{self.location} has no weights: none of {', '.join(WEIGHT_FILES)}.")
        return replace(self, weights=name)


def find_checkpoint(name: str) -> Checkpoint:
    if (folder := Path(name).expanduser()).is_dir():
        return Checkpoint(str(folder.absolute()))
    config = _hub_file(name, "config.json", None, download=True)
    if config is None:
        raise InputError(f"{name} has no config.json, so it is not a transformers model.")
    return Checkpoint(name, commit=config.parent.name)


def _hub_file(repository: str, name: str, commit: str | None, download: bool) -> Path | None:
    """What was downloaded once, or found to be absent, is not asked of the hub again."""
    import huggingface_hub

    try:
        known = huggingface_hub.try_to_load_from_cache(repository, name, revision=commit)
        if known is None and download:
            return download_file(repository, name, commit)
    except (OSError, ValueError) as error:
        raise InputError(
            f"'{repository}' is not a folder here, and its {name} could not be fetched from the "
            "Hugging Face hub. Check the name and the connection, or give a folder that holds "
            f"the model.\n{str(error).strip().splitlines()[0]}"
        ) from None
    return Path(known) if isinstance(known, str) else None


def _digest(path: Path) -> str:
    status = path.stat()
    state = content_key(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _noted_digest(path, cache_folder() / "checkpoints-1" / f"{state}.npz")


@functools.cache
def _noted_digest(path: Path, note: Path) -> str:
    """Hashing a gigabyte takes a second, so the answer is kept until the file changes."""
    if (known := load_array(note, "digest")) is not None:
        return str(known)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    save_arrays(note, digest=digest)
    return digest
