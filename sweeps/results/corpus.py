"""One corpus's results: its facts, with the metrics of each configuration."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from elm_core.arrays import Floats, Mask
from elm_core.families import family_for
from elm_core.targets import target_from_state
from sweeps.results.facts import CorpusFacts
from sweeps.results.ledger import Ledger, Scores, Source
from sweeps.results.selection import Selection, select
from sweeps.results.store import Store
from sweeps.spec.config import Config

_FIRST_COLUMNS = ["corpus", "features", "model", "activation", "C", "n_h", "layers", "repeats"]


@dataclass(eq=False, kw_only=True)
class CorpusResults(CorpusFacts):
    ledger: Ledger
    one_file: Ledger | None = None
    """The chosen configurations once more, scaled by the training rows, where the sweep's own
    normalisation uses statistics of the test speakers."""
    eligible: dict[Config, Mask] = field(default_factory=dict)
    """After a race, the folds that kept each finalist to the end. Only those may choose it."""
    dropped: dict[Config, int] = field(default_factory=dict)
    """After a race, for how many blocks each of the other configurations ran."""

    @property
    def configs(self) -> list[Config]:
        """The configurations that have a score, in a fixed order."""
        scored = (
            c for c in self.ledger.units if self.ledger.is_scored(c) and c not in self.dropped
        )
        return sorted(scored, key=lambda config: config.sort_key)

    @property
    def candidates(self) -> list[Config]:
        """The `configs` that a selection may choose: all but the reference line."""
        return [config for config in self.configs if not family_for(config.model).is_floor]

    @property
    def failed(self) -> dict[Config, str]:
        return self.ledger.failed

    def describe_failures(self) -> list[str]:
        return [f"{self.name} {config.label}: {error}." for config, error in self.failed.items()]

    @property
    def table(self) -> pd.DataFrame:
        """The rows of results.csv, in the order of `configs`."""
        rows = [self.row(config) for config in self.configs]
        scores = list(self.ledger.summarise(np.zeros((1, len(self.target.metrics)))))
        names = dict.fromkeys([*_FIRST_COLUMNS, *scores, *(name for row in rows for name in row)])
        table = pd.DataFrame(rows, columns=list(names))
        whole = [n for n in names if {type(row.get(n)) for row in rows} <= {int, type(None)}]
        return table.astype(dict.fromkeys(whole, "Int64"))

    def row(self, config: Config) -> dict[str, Any]:
        return {
            "corpus": self.name,
            **config.row(),
            "repeats": self.ledger.repeats(config),
            **self.scores(config),
            "evaluation": self.evaluation,
        }

    def scores(self, config: Config) -> Scores:
        """Its metrics over all folds. Those of the best configuration are optimistic."""
        return self.ledger.summarise(self.ledger.metrics(config))

    def held_out(self, config: Config) -> Floats:
        return self.ledger.held_out(config)

    def select(self, configs: Iterable[Config] | None = None) -> Selection:
        """The winner and the nested estimate among `configs`, or among all `candidates`.

        The reference line is selected only if it is all there is, which gives its own scores.
        """
        ordered = self.configs if configs is None else sorted(configs, key=lambda c: c.sort_key)
        candidates = [c for c in ordered if not family_for(c.model).is_floor] or ordered
        return select(self, self.ledger, candidates, self.eligible)

    def to_dict(self) -> dict[str, Any]:
        values = {item.name: getattr(self, item.name) for item in fields(CorpusFacts)}
        return values | {
            "speakers": self.speakers.tolist(),
            "folds": self.folds.tolist(),
            "target": self.target.state() | {"values": self.target.values.tolist()},
            "ledger": _ledger_to_dict(self.ledger),
            "one_file": self.one_file and _ledger_to_dict(self.one_file),
            "eligible": [[c.to_dict(), folds.tolist()] for c, folds in self.eligible.items()],
            "dropped": [[config.to_dict(), blocks] for config, blocks in self.dropped.items()],
        }

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], store: Store) -> "CorpusResults":
        target, folds = target_from_state(values["target"]), np.array(values["folds"])

        def ledger_of(record: Mapping[str, Any]) -> Ledger:
            sources = {
                (features, model): Source(*rest[:3], *map(tuple, rest[3:]))
                for features, model, *rest in record["sources"]
            }
            # Formats 1 and 2 have no limits, as they did not clip predictions.
            limits = np.array(record["limits"]) if record.get("limits") else None
            ledger = Ledger(store, sources, target, folds, values["metric"], limits)
            ledger.want_units({Config.from_dict(config): n for config, n in record["units"]})
            return ledger

        changes = {
            "target": target,
            "folds": folds,
            "speakers": np.array(values["speakers"]),
            "ledger": ledger_of(values["ledger"]),
            "one_file": ledger_of(values["one_file"]) if values.get("one_file") else None,
            "eligible": {Config.from_dict(c): np.array(f) for c, f in values.get("eligible", [])},
            "dropped": {Config.from_dict(c): n for c, n in values.get("dropped", [])},
        }
        arguments: dict[str, Any] = {**values, **changes}
        return cls(**arguments)


def _ledger_to_dict(ledger: Ledger) -> dict[str, Any]:
    return {
        "sources": [[*place, *source] for place, source in ledger.sources.items()],
        "units": [[config.to_dict(), units] for config, units in ledger.units.items()],
        "limits": ledger.limits.tolist() if np.isfinite(ledger.limits).all() else None,
    }
