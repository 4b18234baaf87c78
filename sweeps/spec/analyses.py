"""The values of the keys that ask for analyses."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from sweeps.spec.fields import as_list

USUAL_CONDITIONS = (20, 10, 0, "telephone")
MAX_DECIBELS = 100
_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _switch(value: Any) -> bool | None:
    return False if value is None else _SWITCH.get(str(value).strip().lower())


def _speaker_counts(value: Any) -> Any:
    if (is_on := _switch(value)) is not None:
        return is_on
    counts = [str(count).strip() for count in as_list(value)]
    if isinstance(value, str | int) or not all(n.isdecimal() and int(n) for n in counts):
        raise ValueError("Give true, or a list of numbers of speakers, such as [2, 4, 8]")
    return list(map(int, counts))


def _conditions(value: Any) -> Any:
    if (is_on := _switch(value)) is not None:
        value = USUAL_CONDITIONS * is_on
    return list(map(_condition, as_list(value)))


def _condition(value: Any) -> float | str:
    if (word := str(value).strip().lower()) == "telephone":
        return word
    number = re.fullmatch(r"([-+]?\d+\.?\d*) *(db)?", word)
    if not number or abs(float(number[1])) > MAX_DECIBELS:
        raise ValueError(
            f"{value!r} is neither `telephone` nor a signal-to-noise ratio from -{MAX_DECIBELS} to "
            f"{MAX_DECIBELS} dB. Give true, or a list such as [20, 10, 0, telephone]"
        )
    return float(number[1]) + 0


SpeakerCounts = Annotated[bool | list[int], BeforeValidator(_speaker_counts)]
Conditions = Annotated[list[float | Literal["telephone"]], BeforeValidator(_conditions)]
