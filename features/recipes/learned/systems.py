"""Which fitted parts make up each learned representation, and what each part depends on."""

from collections.abc import Iterable

from features.recipes.learned import Schedule, Training

SEGMENT_WIDTHS = {"is09-segments": 384, "bottleneck": 30, "dnn": 512, "cnn": 1024}
BLSTM_INPUTS = {"cnn-blstm": ("cnn",), "cnn+bottleneck-blstm": ("cnn", "bottleneck")}


def outputs(name: str) -> tuple[str, ...]:
    """The parts whose columns, side by side, are the representation."""
    return (name,) if name in BLSTM_INPUTS else tuple(name.split("+"))


def with_inputs(parts: Iterable[str]) -> list[str]:
    """The parts and those that they read, each after its inputs."""
    return list(dict.fromkeys(p for part in parts for p in (*BLSTM_INPUTS.get(part, ()), part)))


def needs_is09(parts: Iterable[str]) -> bool:
    return any(part in SEGMENT_WIDTHS and part != "cnn" for part in with_inputs(parts))


def schedule_of(part: str, training: Training) -> Schedule | None:
    """None for the raw features, which have a scaler but no network."""
    if part in BLSTM_INPUTS:
        return training.blstm
    return {"cnn": training.cnn, "bottleneck": training.bottleneck, "dnn": training.dnn}.get(part)


def settings_of(part: str, training: Training) -> dict[str, object]:
    """Only the settings that bear on the part, so that changing one network retrains no other."""
    settings: dict[str, object] = {}
    for needed in with_inputs([part]):
        if schedule := schedule_of(needed, training):
            settings[needed] = schedule.model_dump()
            if training.validation:
                settings["early stopping"] = [training.validation, training.patience]
    return settings
