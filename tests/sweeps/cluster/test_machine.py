import os

import pytest

from sweeps.cluster import machine

MB = 1 << 20


@pytest.fixture(autouse=True)
def outside_slurm(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("entry", "mount", "limit", "used", "unlimited"),
    [
        ("0::", "", "memory.max", "anon", "max"),
        ("4:memory:", "memory", "memory.limit_in_bytes", "total_rss", 1 << 62),
    ],
)
def test_a_jobs_limit_is_found_between_the_top_and_its_step(
    tmp_path, entry, mount, limit, used, unlimited
):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"7:cpu:/other\n{entry}/slurm/job/step\n")
    for group, size in ("slurm", 90 * MB), ("slurm/job", 50 * MB), ("slurm/job/step", unlimited):
        folder = tmp_path / "sys/fs/cgroup" / mount / group
        folder.mkdir(parents=True)
        (folder / limit).write_text(f"{size}\n")
        (folder / "memory.stat").write_text(f"file {30 * MB}\n{used} {10 * MB}\n")
    assert machine.free_memory(tmp_path) == 40 * MB


@pytest.mark.parametrize("name", ["SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"])
def test_slurms_grant_holds_where_nothing_enforces_it(monkeypatch, name):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    monkeypatch.setenv(name, "20")
    assert (machine.cores(), machine.free_memory()) == (1, 20 * MB)
