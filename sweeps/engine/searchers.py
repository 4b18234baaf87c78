"""Tune's searchers, as seeded sources of points. They need no running Ray."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np

from features.errors import InputError

Point = dict[str, Any]


def draws(
    method: str,
    choices: Mapping[str, int],
    shares: Sequence[str],
    seed: int,
    batches: Sequence[int],
) -> Generator[list[Point], list[float], None]:
    """Yield batches of points, and be sent their scores.

    A point has an index below each of `choices`, and a value from 0 to 1 for each of `shares`.
    """
    from ray import tune
    from ray.tune.search.variant_generator import generate_variants

    space: dict[str, Any] = {name: tune.choice(list(range(n))) for name, n in choices.items()}
    space |= {name: tune.uniform(0, 1) for name in shares}
    if method == "random":
        state = np.random.default_rng(seed)
        for size in batches:
            yield [next(generate_variants(space, random_state=state))[1] for _ in range(size)]
        return
    try:
        import optuna
    except ImportError:
        raise InputError(
            "`search.method: optuna` needs Optuna. In the project's folder: pip install '.[optuna]'"
        ) from None
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    searcher: Any = OptunaSearch(metric="score", mode="max", seed=seed)
    searcher.set_search_properties("score", "max", space)
    for batch, size in enumerate(batches):
        names = [f"{batch}.{index}" for index in range(size)]
        scores = yield [searcher.suggest(name) for name in names]
        for name, score in zip(names, scores, strict=True):
            searcher.on_trial_complete(name, {"score": score})
