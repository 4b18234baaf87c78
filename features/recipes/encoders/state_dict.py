"""Reading a checkpoint's tensors, and refusing those that are not plain floating-point weights."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from features.errors import InputError
from features.recipes.checkpoints import UNQUANTISED_HINT, Checkpoint

_FLOAT_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
# The modules that features pass through. A decoder or a classifier may be stored in any form.
_ENCODER_TENSOR = re.compile(r"(\w+\.)?(encoder|feature_extractor|feature_projection)\.")
# What torch's own layers hold, with batch normalisation and both forms of weight normalisation.
_STANDARD_ATTRIBUTE = re.compile(
    r"weight(_[gv])?|bias|running_(mean|var)|num_batches_tracked|parametrizations"
)


def read_state_dict(checkpoint: Checkpoint) -> dict[str, Tensor]:
    """Return all tensors by name. The files are mapped, so only those in use are read."""
    return {
        name: tensor
        for path in checkpoint.weight_files()
        for name, tensor in _read_weight_file(path).items()
    }


def check_state_dict(state_dict: Mapping[str, object], location: str) -> None:
    """Raise InputError if casting the encoder's weights to float would not give its layers."""
    names = list(filter(_ENCODER_TENSOR.match, state_dict))
    for name in names:
        value = state_dict[name]
        if not isinstance(value, Tensor) or (value.ndim > 1 and value.dtype not in _FLOAT_DTYPES):
            dtype = getattr(value, "dtype", "a packed form")
            raise InputError(
                f"{location} is quantised: {name} is stored in {dtype}. {UNQUANTISED_HINT}"
            )
    for name in names:
        parts = name.split(".")
        for depth, attribute in enumerate(parts):
            is_in_layer = ".".join([*parts[:depth], "weight"]) in state_dict
            if is_in_layer and not _STANDARD_ATTRIBUTE.fullmatch(attribute):
                raise InputError(
                    f"{location} has the tensor {name}, which the encoder would ignore. If it is a "
                    "quantisation scale, name the unquantised model. If it is an adapter such as "
                    "LoRA, merge it into the weights and save the model without it."
                )


def _read_weight_file(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return load_file(path)
    # The format of torch before 1.6 is not a zip file, and cannot be mapped.
    mmap = zipfile.is_zipfile(path)
    return dict(torch.load(path, map_location="cpu", weights_only=True, mmap=mmap))
