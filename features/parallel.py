"""The seam through which heavy work is spread over processes or a cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, Protocol

Progress = Callable[[int, int], None]
"""Called with the number of utterances done and the number to do."""


class Mapper(Protocol):
    """Applies a function to items, drawing them lazily and yielding the results in order.

    Workers may see neither the audio nor the cache, so items carry their data. `gpu` says that
    the function runs torch, and `memory` is the number of bytes that one call needs.
    """

    def __call__(
        self,
        function: Callable[[Any], Any],
        items: Iterable[Any],
        gpu: bool = False,
        memory: int = 0,
    ) -> Iterator[Any]: ...


def local_cores() -> int:
    """The cores that this process may use, within the limits of its container or job."""
    import joblib

    return int(joblib.cpu_count())


def local_mapper(
    function: Callable[[Any], Any], items: Iterable[Any], gpu: bool = False, memory: int = 0
) -> Iterator[Any]:
    """Use this machine's cores. Torch's work stays in this process, with its threads or GPU."""
    items = iter(items)
    if gpu:
        return map(function, _drawn_ahead(items))
    first = list(islice(items, 4))
    items = chain(first, items)
    if len(first) < 4:  # starting processes costs more than a few items do
        return map(function, items)

    import joblib

    pool = joblib.Parallel(n_jobs=-1, return_as="generator", batch_size=1, max_nbytes=None)
    results: Iterator[Any] = pool(joblib.delayed(function)(item) for item in items)
    return results


def _drawn_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Draw the next item, which may mean decoding its audio, while this one is worked on."""

    def draw() -> list[Any]:
        return list(islice(items, 1))

    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(draw)
        while drawn := coming.result():
            coming = reader.submit(draw)
            yield drawn[0]
