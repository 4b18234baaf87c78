"""An entry of `models`: a family, and the values of each of its axes."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    Discriminator,
    Field,
    Tag,
    create_model,
    field_validator,
    model_serializer,
    model_validator,
)

from elm_core.families import FAMILIES, Axis, Estimator, Family
from features.settings import suggest
from sweeps.spec.config import MAX_REPEATS, Config
from sweeps.spec.fields import Listed, Names, Section, Word

MAX_WIDTH = 10_000_000
MAX_LAYERS = 16

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]


class WidthRange(Section):
    """`to` is included, if a step lands on it."""

    start: Width = Field(alias="from")
    to: Width
    step: Width = 1

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.to < self.start:
            raise ValueError("`to` is below `from`; swap them")
        return self


def _shape_of(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "<list>"
    return "<range>" if isinstance(value, dict | WidthRange) else "<number>"


_Number = Annotated[Width, Tag("<number>")]
_Range = Annotated[WidthRange, Tag("<range>")]
_NOT_A_WIDTH = Discriminator(
    _shape_of,
    custom_error_type="width",
    custom_error_message="A layer's width is a number or a range {from, to, step}",
)
_Layers = Annotated[
    list[Annotated[_Number | _Range, _NOT_A_WIDTH]],
    Field(min_length=1, max_length=MAX_LAYERS),
    Tag("<list>"),
]
Widths = Annotated[_Number | _Range | _Layers, Discriminator(_shape_of)]


def _values(widths: int | WidthRange) -> range:
    if isinstance(widths, int):
        return range(widths, widths + 1)
    return range(widths.start, widths.to + 1, widths.step)


def _annotation(name: str) -> Any:
    """The values that any family allows on this axis."""
    axes = [family.axes[name] for family in FAMILIES.values() if name in family.axes]
    choices = tuple(dict.fromkeys(choice for axis in axes for choice in axis.choices))
    low, high = min(axis.limits[0] for axis in axes), max(axis.limits[1] for axis in axes)
    parts = (
        (Literal[choices], Word) if choices else (type(axes[0].default[0]), Field(ge=low, le=high))
    )
    item: Any = Annotated[parts]
    return Annotated[list[item], Listed]


AXES = tuple(dict.fromkeys(name for family in FAMILIES.values() for name in family.axes))
_LAYER_AXES = {"n_h": Axis([1000]), "layers": Axis([1])}
if TYPE_CHECKING:
    _WithAxes = Section
else:
    _WithAxes = create_model("Axes", __base__=Section, **{n: (_annotation(n), []) for n in AXES})


def axes_of(model: Any) -> dict[str, Axis]:
    """All that a spec can sweep of a built-in family, by its name."""
    family = FAMILIES.get(str(model).strip().lower())
    return {**family.axes, **(_LAYER_AXES if family.max_layers else {})} if family else {}


class ModelSpec(_WithAxes):
    """`params`, `steps` and `name` are for a scikit-learn estimator. From Python, `model` can be
    the object itself, which is kept in `source`."""

    model: str
    n_h: Annotated[list[Widths], Listed] = []
    layers: Annotated[list[Annotated[int, Field(ge=1, le=MAX_LAYERS)]], Listed] = []
    params: dict[str, Annotated[list[Any], Listed, Field(min_length=1)]] = {}
    steps: Annotated[list[str], Listed] = []
    name: Annotated[str, Field(min_length=1, max_length=80)] | None = None
    source: Any = Field(None, exclude=True, validation_alias="<object>")
    features: Names | None = None
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS)] | None = None
    only: Names | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, entry: Any) -> Any:
        entry = {"model": entry} if isinstance(entry, str) or hasattr(entry, "fit") else entry
        if isinstance(entry, dict) and hasattr(source := entry.get("model"), "fit"):
            kind = source if isinstance(source, type) else type(source)
            return {**entry, "model": f"{kind.__module__}.{kind.__name__}", "<object>": source}
        return entry

    @field_validator("model")
    @classmethod
    def _known(cls, model: str) -> str:
        if (word := model.strip().lower()) in FAMILIES:
            return word
        if not re.fullmatch(r"(\w+\.)*\w+[.:]\w+", model.strip()):
            raise ValueError(
                f"{suggest(word, list(FAMILIES))} Give one of {', '.join(FAMILIES)}, or a class "
                "such as sklearn.svm.LinearSVC".strip()
            )
        return model.strip()

    @field_validator("params")
    @classmethod
    def _plain_values(cls, params: dict[str, list[Any]]) -> dict[str, list[Any]]:
        return {name: list(map(_typed, values)) for name, values in params.items()}

    @model_validator(mode="after")
    def _axes_belong_to_the_model(self) -> Self:
        own = axes_of(self.model)
        keys = ("params", "steps", "name") if self.model in FAMILIES else ()
        for key in (*AXES, *_LAYER_AXES, *keys):
            if key not in own and getattr(self, key):
                hint = f"remove it. Its axes are: {', '.join(own) or 'none'}"
                hint = hint if keys else f"put it under `params`, as in params: {{{key}: [1, 10]}}"
                raise ValueError(f"{self.model} has no `{key}`; {hint}")
        if self.name in FAMILIES:
            raise ValueError(f"`name: {self.name}` is a built-in model's; choose another")
        for name, axis in own.items():
            self._check_axis(name, axis)
        depths = {len(item) for item in self.n_h if isinstance(item, list)}
        if own and max(depths | set(self.layers), default=0) > self.family.max_layers:
            raise ValueError(f"{self.model} has one layer; use `model: elm-ae` for more")
        is_per_layer = depths and all(isinstance(item, list) for item in self.n_h)
        if is_per_layer and self.layers and set(self.layers) != depths:
            raise ValueError("`n_h` already gives each layer's width; remove `layers`")
        return self

    def _check_axis(self, name: str, axis: Axis) -> None:
        given = getattr(self, name)
        if name in self.model_fields_set and not given:
            raise ValueError(f"`{name}` is empty; give it values or remove it")
        if axis.choices and (wrong := set(given) - set(axis.choices)):
            raise ValueError(
                f"{self.model} has no `{name}: {min(wrong)}`; use {', '.join(axis.choices)}"
            )
        if given and axis.only_with:
            other, values = axis.only_with
            if set(values).isdisjoint(self.axis(other)):
                raise ValueError(f"`{name}` needs `{other}: {' or '.join(values)}`")

    @model_serializer(mode="wrap")
    def _without_unset_axes(self, serialise: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in serialise(self).items() if value not in ([], {})}

    @property
    def family_name(self) -> str:
        """What results call it. For an estimator that is its class, after those of any steps."""
        if self.model in FAMILIES:
            return self.model
        name = "+".join(re.split("[.:]", path)[-1] for path in (*self.steps, self.model))
        return self.name or (f"own-{name}" if name in FAMILIES else name)

    @property
    def family(self) -> Family:
        source = self.model if self.source is None else self.source
        return FAMILIES.get(self.model) or Estimator(self.family_name, source, tuple(self.steps))

    def axis(self, name: str) -> list[Any]:
        """An axis's values, or none if the model lacks it."""
        own = axes_of(self.model)
        return list(getattr(self, name) or own[name].default) if name in own else []

    def shapes(self) -> list[tuple[list[range], int]]:
        """Architectures: the widths open to each layer, and how often that pattern repeats."""
        shapes: list[tuple[list[range], int]] = []
        for item in self.axis("n_h"):
            if isinstance(item, list):
                shapes.append(([_values(layer) for layer in item], 1))
            else:
                shapes += [([_values(item)], count) for count in self.axis("layers")]
        return shapes

    def architectures(self) -> Iterator[tuple[int, ...]]:
        for layers, count in self.shapes() or [([], 1)]:
            yield from (widths * count for widths in product(*layers))

    def stems(self, features: Sequence[str]) -> list[Config]:
        """Every combination of the features and the axes, other than the axis C and the widths."""
        axes, values = self.family.axes, self._stem_axes()
        found = {}
        for combination in product(*values.values()):
            params = dict(zip(values, combination, strict=True))
            unused = [
                name
                for name, axis in axes.items()
                if params.get(name) == axis.implied
                or (axis.only_with and params[axis.only_with[0]] not in axis.only_with[1])
            ]
            kept = {name: value for name, value in params.items() if name not in unused}
            found[repr(kept)] = kept
        return [Config(name, self.family_name, p) for name in features for p in found.values()]

    def configs_of(self, stem: Config, widths: tuple[int, ...]) -> list[Config]:
        """One design, with every value of C."""
        params = stem.params | ({"widths": widths} if widths else {})
        settings = [params | {"C": C} for C in self.axis("C")] or [params]
        return [Config(stem.features, stem.model, setting) for setting in settings]

    def configs(self, features: Sequence[str]) -> Iterator[Config]:
        for stem in self.stems(features):
            for widths in self.architectures():
                yield from self.configs_of(stem, widths)

    def grid_size(self, n_features: int) -> int:
        """At most so many configurations, counted without listing them."""
        n_widths = sum(math.prod(map(len, layers)) for layers, _ in self.shapes()) or 1
        n_stems = math.prod(map(len, self._stem_axes().values()))
        return n_features * n_stems * n_widths * max(len(self.axis("C")), 1)

    def _stem_axes(self) -> dict[str, list[Any]]:
        return {name: self.axis(name) for name in self.family.axes if name != "C"} | self.params


def _typed(value: Any) -> Any:
    """A spec file leaves numbers and truth values as text, and no schema types an estimator's."""
    if isinstance(value, dict):
        return {str(key): _typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_typed, value))
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads("null" if value == "None" else value.lower())
        with suppress(ValueError):
            return float(value) if math.isfinite(float(value)) else value
    if not isinstance(value, str | int | float | None):
        raise ValueError("a value must be a number, text or a list; set objects on the estimator")
    return value
