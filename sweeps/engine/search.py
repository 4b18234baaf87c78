"""Drawing configurations from a space that is too large for a grid.

Draws are seeded, and scores go back in whole batches. So a search repeats itself exactly, whatever
the order in which its trials end, and it resumes by replaying its draws against the store.
"""

from collections.abc import Iterator
from contextlib import suppress

from sweeps.engine.searchers import Point, draws
from sweeps.engine.study import Study
from sweeps.results import CorpusResults
from sweeps.spec.config import Config
from sweeps.spec.models import ModelSpec

ADAPTIVE_BATCH = 4


def search_batches(study: Study, entry: ModelSpec, method: str = "") -> Iterator[list[Config]]:
    """Want and yield configurations with all values of C. Finish each batch before the next."""
    spec = study.dataset.spec
    assert spec.search
    method, budget = method or spec.search.method, spec.search.budget
    stems, shapes = entry.stems(study.dataset.features_of(entry)), entry.shapes()
    shares = [f"layer {depth}" for depth in range(max(len(layers) for layers, _ in shapes))]

    def configs_at(point: Point) -> list[Config]:
        layers, count = shapes[point["shape"]]
        widths = tuple(
            values[min(int(point[share] * len(values)), len(values) - 1)]
            for values, share in zip(layers, shares, strict=False)
        )
        return entry.configs_of(stems[point["family"]], widths * count)

    step = budget if method == "random" else ADAPTIVE_BATCH
    sizes = [min(step, budget - start) for start in range(0, budget, step)]
    source = draws(method, {"family": len(stems), "shape": len(shapes)}, shares, spec.seed, sizes)
    points = next(source)
    with suppress(StopIteration):
        while True:
            groups = [configs_at(point) for point in points]
            repeats = dict.fromkeys((c for group in groups for c in group), spec.repeats_of(entry))
            study.main.ledger.want(repeats)
            yield list(repeats)
            points = source.send([_best_score(study.results, group) for group in groups])


def _best_score(results: CorpusResults, configs: list[Config]) -> float:
    """A configuration that failed has no score, and counts as the worst."""
    scored = filter(results.ledger.is_scored, configs)
    return max((results.scores(config)[results.metric] for config in scored), default=0)
