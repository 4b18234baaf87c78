"""Configurations: the points of a sweep."""

from collections.abc import Mapping
from typing import Any

from elm_core.families import FAMILIES

MAX_REPEATS = 1000
# Every row of results.csv has these, whichever families ran.
AXIS_COLUMNS = (
    *("activation", "C", "n_h", "layers"),
    *("widths", "weighting", "decoder", "decoder_C", "degree"),
)
_OWN_COLUMNS = ("corpus", "features", "model", "repeats", "evaluation", "n_h", "layers")


class Config:
    """A representation, a family and an open mapping of parameters. It is plain data.

    `widths`, among the parameters, has the width of each hidden layer.
    """

    __slots__ = ("features", "model", "params", "params_key")

    def __init__(self, features: str, model: str, params: Mapping[str, Any] | None = None) -> None:
        self.features, self.model = features, model
        self.params = {name: _as_tuples(value) for name, value in sorted((params or {}).items())}
        # Compared as text, because 1 and 1.0 are different settings to scikit-learn.
        self.params_key = repr(self.params)

    def __hash__(self) -> int:
        return hash((self.features, self.model, self.params_key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._identity() == other._identity()

    def __repr__(self) -> str:
        return f"Config({self.features!r}, {self.model!r}, {self.params_key})"

    def _identity(self) -> tuple[str, str, str]:
        return self.features, self.model, self.params_key

    def replace(self, features: str | None = None, **changes: Any) -> "Config":
        """A copy with other parameters. None removes one."""
        kept = {name: value for name, value in self.params.items() if name not in changes}
        kept |= {name: value for name, value in changes.items() if value not in (None, ())}
        return Config(self.features if features is None else features, self.model, kept)

    @property
    def C(self) -> float | None:
        value = self.params.get("C")
        return value if isinstance(value, int | float) else None

    @property
    def widths(self) -> tuple[int, ...]:
        return self.params.get("widths", ()) if self.model in FAMILIES else ()

    @property
    def n_h(self) -> int | None:
        """The width of the last hidden layer, which the read-out sees."""
        return self.widths[-1] if self.widths else None

    @property
    def layers(self) -> int:
        return len(self.widths)

    @property
    def design(self) -> "Config":
        """The configuration without C. Further values of C cost a design little."""
        return self if self.C is None else self.replace(C=None)

    @property
    def curve(self) -> "Config":
        """What the points of one curve against n_h have in common.

        A width that runs along the curve is 0: (0, 0) is two equal layers, and (4000, 0) is a
        second layer of any other width after 4000 units.
        """
        if len(set(self.widths)) <= 1:
            return self.replace(widths=(0,) * self.layers)
        return self.replace(widths=(*self.widths[:-1], 0))

    @property
    def label(self) -> str:
        """A name for people, such as `elm-ae tanh C=100 n_h=500`, without the features."""
        axes = FAMILIES[self.model].axes if self.model in FAMILIES else {}
        words, numbers = [], []
        for name, value in self._others():
            if name in axes and axes[name].choices:
                words.append(value if axes[name].implied is None else f"{name}={value}")
            else:
                numbers.append(
                    f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
                )
        parts = [self.model, *words, *([] if self.C is None else [f"C={self.C:g}"])]
        if any(self.widths):
            parts.append("n_h=" + "x".join(str(width or "n") for width in self.widths))
        elif self.layers > 1:
            parts.append(f"layers={self.layers}")
        return " ".join([*parts, *numbers])

    @property
    def sort_key(self) -> tuple[Any, ...]:
        """A fixed order, which also settles ties: fewer units first, then the smaller C."""
        others = [
            (name, value, "") if isinstance(value, int | float) else (name, 0, repr(value))
            for name, value in self._others()
        ]
        return self.features, self.model, others, self.layers, self.widths, self.C or 0

    def row(self) -> dict[str, Any]:
        """The configuration's columns in results.csv."""
        family = FAMILIES.get(self.model)
        row: dict[str, Any] = {"features": self.features, "model": self.model}
        row |= dict.fromkeys(AXIS_COLUMNS) | {"weighting": "none"}
        for name, value in (family.completed(self.params) if family else self.params).items():
            shown = value if isinstance(value, str | int | float) else str(value)
            row[f"param_{name}" if name in _OWN_COLUMNS else name] = shown
        widths = "x".join(map(str, self.widths)) or None
        return row | {"n_h": self.n_h, "layers": self.layers, "widths": widths}

    def to_dict(self) -> dict[str, Any]:
        return {"features": self.features, "model": self.model, "params": self.params}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Config":
        """In format 1, the parameters stood beside the model, and included the unused ones."""
        if "params" in values:
            return cls(**values)
        model, axes = values["model"], FAMILIES[values["model"]].axes
        params = {
            name: value
            for name, value in values.items()
            if (name == "widths" and value)
            or (name in axes and value not in (None, axes[name].implied))
        }
        return cls(values["features"], model, params)

    def _others(self) -> list[tuple[str, Any]]:
        special = ("C" if self.C is not None else "", "widths" if self.widths else "")
        return [(name, value) for name, value in self.params.items() if name not in special]


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def repeat_seed(seed: int, repeat: int) -> int:
    """Sweeps with different seeds share no draw."""
    return seed * MAX_REPEATS + repeat
