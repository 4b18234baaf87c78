"""Reading a model of format 1 as one of today's. Its files are left as they are."""

from pathlib import Path

import numpy as np

from elm_core.targets import Classes
from features.representation import front_end
from sweeps.model.files import DEFAULT, Arrays, Header, prefixed, read_arrays, under
from sweeps.model.pieces import USUAL_LENGTHS, ClipLengths

# Format 1 does not record how far unheard speakers lie from its means. This limit is what EMO-DB
# gives for openSMILE's sets.
USUAL_LIMITS = [2.6, np.inf]


def read_format1(folder: Path, old: Header) -> tuple[Header, Arrays]:
    inputs: list[Header] = []
    arrays: dict[str, np.ndarray] = {}
    variants = {}
    for name in sorted(old["variants"], key=DEFAULT.__ne__):
        variant, stored = old["variants"][name], read_arrays(folder / f"{name}.npz")
        states, is_scaled = [known["state"] for known in inputs], "mean" not in stored
        if (state := variant["features"]) not in states:
            states.append(state)
            limits = USUAL_LIMITS if "recipe" in state and not is_scaled else None
            inputs.append({"state": state, "limits": limits})
        number = states.index(state)
        of_input = {k: v for k, v in stored.items() if not k.startswith(("network/", "probe"))}
        arrays |= prefixed(f"input{number}/", of_input)
        arrays |= prefixed(f"{name}/fitted/", under("network/", stored))
        arrays[f"{name}/probe"] = stored["probe"]
        member = {"name": name, "family": variant["config"]["model"], "input": number}
        variants[name] = {
            "members": [member | {"is_scaled": is_scaled, "training_rows": []}],
            "expected": variant["expected"],
            **dict.fromkeys(("calibration", "spread")),
        }
    header = {
        "description": old["description"],
        "target": Classes.of(old["labels"]).state(),
        "clip_seconds": _lengths(inputs[0]["state"], arrays, len(old["labels"])),
        "inputs": inputs,
        "variants": variants,
    }
    return header, arrays


def _lengths(state: Header, arrays: Arrays, n_classes: int) -> ClipLengths:
    """Format 1 does not record them either. But many openSMILE sets give the 10 ms frame at which
    each contour has its extremes, and on average that frame lies half-way through a clip."""
    if "recipe" not in state:
        return USUAL_LENGTHS
    names = front_end(state, {}, n_classes).names or []
    frames = arrays["input0/mean"][[name.endswith(("_maxPos", "_minPos")) for name in names]]
    frames = frames[frames > 10]  # Other sets give the position as a share of the length.
    if not frames.size:
        return USUAL_LENGTHS
    typical = 2 * float(np.median(frames)) / 100
    # The spread of the lengths is unknown, so only what is far longer than usual is cut.
    return ClipLengths(typical, 4 * typical)
