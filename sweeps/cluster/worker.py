"""What runs in a Ray worker. Kept apart, so that workers need not import Tune."""

from functools import cache
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from sweeps.cluster import redirect_stdin_to_devnull
from sweeps.cluster.line import Parcel
from sweeps.cluster.version import installed_version, source_of

TRIES = 6
# An environment of its own gets a new process, whose torch has not yet looked for GPUs.
ON_GPU: dict[str, Any] = {"num_gpus": 1, "runtime_env": {"env_vars": {"ELM_SWEEPS_ON_GPU": "1"}}}

_own_version = cache(installed_version)


def require_version(version: str | None) -> None:
    """A node that has just joined can get a task before the driver has checked it."""
    if version and source_of(_own_version()) != source_of(version):
        raise RuntimeError(f"a node has elm-sweeps {_own_version()}, not {version}")


def gpu_usable() -> bool:
    from features.recipes import torch_runtime  # The driver does without that package's libraries.

    return torch_runtime.gpu_usable()


def _call(version: str | None, *parcels: Parcel) -> Parcel:
    require_version(version)
    redirect_stdin_to_devnull()  # On a user's cluster, a worker inherits the stdin of `ray start`.
    function, *arguments = (parcel.open() for parcel in parcels)
    with threadpool_limits(1):
        return Parcel(function(*arguments))


def reason(error: Exception) -> str:
    """Why a task failed at every try, in a line."""
    cause = getattr(error, "cause", None) or error
    if isinstance(cause, MemoryError | ray.exceptions.OutOfMemoryError):
        return "it ran out of memory. Use fewer --workers, or a smaller model"
    if isinstance(cause, ray.exceptions.WorkerCrashedError | ray.exceptions.RayActorError):
        return "its process kept dying, perhaps for lack of memory. Try fewer --workers"
    first_line = str(cause).strip().partition("\n")[0]
    return f"{type(cause).__name__}: {first_line}"


@ray.remote
class Resident:
    """A process that serves one map, and keeps its GPU and its model from item to item."""

    def call(self, version: str | None, work: Parcel) -> Parcel:
        return _call(version, work)


# Outside its trial's placement group, a task can take any free core of the cluster.
call: Any = ray.remote(  # type: ignore[call-overload]
    max_retries=TRIES - 1, retry_exceptions=[MemoryError], scheduling_strategy="DEFAULT"
)(_call)
