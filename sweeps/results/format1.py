"""Reading the stores of release 0.1.0, which kept predictions and not scores.

A shard has an `index` of configurations and repeats, and the arrays `predictions`, `inner` (WA, UA
and F1 per fold) and `failed`, whose first axes are (n_configs, n_repeats).
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elm_core.arrays import Floats, Ints
from elm_core.families import Family
from elm_core.folds import Folds
from features.files import content_key
from sweeps.results.store import Store, open_arrays
from sweeps.spec.config import Config

NOTE = (
    "Release 0.1.0 made these results. Its inner loop was biased wherever the scaling or "
    "the hidden layer was fitted in each fold, which can lower a nested score. Launch "
    "again to correct that."
)


class Old(NamedTuple):
    predictions: Ints
    inner: Floats
    failed: bool
    places: list[tuple[Path, int]]


def reusable_key(
    family: Family, fingerprint: str, speakers: object, source: list[Any], folds: Folds, seed: int
) -> str | None:
    """Where format 1 has what this version would compute: hidden layers that no fold changes,
    under speaker normalisation, where its inner loop held out pairs as ours does."""
    has_pairs = folds.blocks[0].crossed and folds.count <= 100 and len(folds.outer) <= 6000
    is_unchanged = family.name in ("elm", "ridge") and family.version == 1
    if not (is_unchanged and has_pairs and source[0] == "speaker"):
        return None
    return content_key(1, fingerprint, speakers, source, [folds.outer.tolist()] * 2, seed)


def results(store: Store, key: str, repeats: Mapping[Config, int]) -> Iterator[tuple[Config, Old]]:
    """The configurations of which the store has all of so many repeats."""
    # The key says what the features are, whatever they were called.
    wanted = {config.replace(features=""): config for config, count in repeats.items() if count}
    found: dict[Config, dict[int, tuple[Any, ...]]] = {}
    for path in store.paths(key) if wanted else ():
        configs, held, *arrays = store.read(path, _read) or ([], [])
        for row, stored in enumerate(configs):
            if config := wanted.get(Config.from_dict(stored).replace(features="")):
                for column, repeat in enumerate(held):
                    own = (*(array[row, column] for array in arrays), (path, row))
                    found.setdefault(config, {}).setdefault(repeat, own)
    for config, by_repeat in found.items():
        if all(repeat in by_repeat for repeat in range(repeats[config])):
            parts = [by_repeat[repeat] for repeat in range(repeats[config])]
            predictions, inner, failed, places = zip(*parts, strict=True)
            yield config, Old(np.array(predictions), np.array(inner), any(failed), list(places))


def scores(places: Sequence[tuple[Path, int]], n_repeats: int, n_classes: int) -> Floats:
    """`places` has the shard and row of each repeat."""
    shards = {path: _read(path) for path in {path for path, _ in places}}
    predictions = [
        shards[path][2][row, shards[path][1].index(repeat)]
        for repeat, (path, row) in enumerate(places[:n_repeats])
    ]
    return as_scores(np.array(predictions), n_classes)


def as_scores(predictions: Ints, n_classes: int) -> Floats:
    return np.where(predictions[..., None] == np.arange(n_classes), 1, -1).astype(np.float32)


def upgraded(corpus: Mapping[str, Any]) -> dict[str, Any]:
    """A corpus's part of sweep.json, as format 2 would have written it."""
    values = dict(corpus)
    target = {"kind": "classes", "names": values.pop("classes"), "values": values.pop("labels")}
    keys, configs = values.pop("data_keys"), values.pop("configs")
    places = dict.fromkeys((config["features"], config["model"]) for config, _ in configs)
    sources = [[*place, None, 1, keys[place[0]]] for place in places]
    ledger = {"sources": sources, "units": configs}
    return values | {"target": target, "ledger": ledger, "notes": [*values["notes"], NOTE]}


def _read(path: Path) -> tuple[Any, ...]:
    arrays = open_arrays(path)
    configs, repeats = json.loads(arrays("index").tobytes())
    return configs, repeats, arrays("predictions"), arrays("inner"), arrays("failed")
