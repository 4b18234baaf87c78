"""What the parts of the schema have in common."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def as_list(value: Any) -> Any:
    if isinstance(value, range | np.ndarray):
        return np.atleast_1d(value).tolist()
    return value if isinstance(value, list | tuple) else [value]


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Listed, Word = BeforeValidator(as_list), BeforeValidator(_lower)
Names = Annotated[list[Annotated[str, Field(min_length=1)]], Listed, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", populate_by_name=True, allow_inf_nan=False)
