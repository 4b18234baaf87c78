"""What this process may use of the machine, which a container, Slurm or `ulimit` may limit."""

import os
from contextlib import suppress
from pathlib import Path

import joblib
import psutil

# For control groups of version 2 and 1: the folder, the limit's file, and the statistic that
# counts the memory in use without the file cache.
CONTROL_GROUPS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


def cores() -> int:
    """Slurm need not bind a job to its cores, so its own count is asked too."""
    found = int(joblib.cpu_count())
    return min(found, int(os.environ.get("SLURM_CPUS_ON_NODE", found)))


def free_memory(root: Path = Path("/")) -> int:
    """In bytes. Ray reads only the topmost control group, and a job's limit is further down."""
    free = [psutil.virtual_memory().available]
    per_core = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", per_core * cores())):
        free.append(megabytes << 20)
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in CONTROL_GROUPS:
            mount, limit, used = CONTROL_GROUPS[controller]
            for group in (own := Path(path.lstrip("/")), *own.parents):
                folder = root / "sys/fs/cgroup" / mount / group
                with suppress(OSError, ValueError):  # The group is hidden, or its limit is "max".
                    words = (folder / "memory.stat").read_text().split()
                    in_use = int(words[words.index(used) + 1])
                    free.append(int((folder / limit).read_text()) - in_use)
    return min(free)


def address_space() -> float:
    """The bytes that each process may map, as set by `ulimit -v`."""
    import resource  # Windows has none, and must get as far as the message that says so.

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return float("inf") if limit == resource.RLIM_INFINITY else limit
