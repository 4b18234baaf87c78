"""Where and how torch runs. Importing this module needs no torch."""

import ctypes
import functools
import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from features.errors import InputError

if TYPE_CHECKING:
    import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
# What a process takes once it has imported torch and transformers.
TORCH_BYTES = 500_000_000


def require_torch(name: str, *others: str) -> None:
    """Call before importing torch for the features `name`. Refuses if a module is missing."""
    for module in ("torch", *others):
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"'{name}' needs {module}. In the project's folder: pip install '.[torch]'"
            )
    # By default torch's threads spin while they wait for each other. When other programs use the
    # cores, they spin in place of the thread that they wait for, and the work slows to a crawl.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@functools.cache
def gpu_usable() -> bool:
    """Whether torch can compute on a card that this process is allowed to see.

    A build of torch may find a card for which it has no kernels, so one is tried.
    """
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not importlib.util.find_spec("torch"):
        return False
    import torch

    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda").add(1).item())
    except RuntimeError:
        return False


def device() -> "torch.device":
    import torch

    return torch.device("cuda" if gpu_usable() else "cpu")


@functools.cache
def processor_has_bfloat16() -> bool:
    """Asks Linux and not torch, whose import would delay a launch that has nothing to extract."""
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and bool(re.search(r"\b(avx512|amx)_bf16\b", cpuinfo.read_text()))


def device_has_bfloat16() -> bool:
    """Whether products in bfloat16 are native. Emulated, they are slower than in float32."""
    import torch

    return torch.cuda.is_bf16_supported(False) if gpu_usable() else processor_has_bfloat16()


def fast_precision() -> "torch.autocast":
    import torch

    return torch.autocast(device().type, torch.bfloat16, device_has_bfloat16())


@functools.cache
def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks, which every step would fault in again."""
    if sys.platform == "linux":
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 256 << 20)
        # The heaps that other threads get by default are returned whatever the thresholds say.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
