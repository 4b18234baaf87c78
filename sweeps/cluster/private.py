"""The settings of a Ray for one launch: on loopback, and behind a token that is in no file."""

import json
import os
import secrets
import site
from pathlib import Path
from typing import Any

from sweeps.cluster import machine
from sweeps.cluster.pacing import TRIAL_BYTES, most_trials

# Ray's own processes take this much memory, and a worker maps as much before it computes.
RAY_BYTES = 1 << 30


class PrivateRay:
    def __init__(self, workers: int | None) -> None:
        self.cores = workers or machine.cores()
        free, mappable = machine.free_memory(), machine.address_space()
        free = max(free - RAY_BYTES, free // 4)
        # Every process maps the whole object store. Ray accepts none below 75 MiB.
        self._object_store = int(max(min(free / 4, mappable / 8), 80 << 20))
        self._shared_by_tasks = free * 3 // 4
        self.task_memory = min(self._shared_by_tasks, max(mappable * 7 / 8 - RAY_BYTES, 1 << 28))

    def options(self) -> dict[str, Any]:
        """For `ray.init`. Ray would ask a cloud metadata address about any TPU that it finds."""
        sizes = {"num_cpus": self.cores, "object_store_memory": self._object_store}
        return {"address": "local", "resources": {"TPU": 0}, "dashboard_port": 0, **sizes}

    def environment(self, scratch: Path) -> dict[str, str]:
        """A user's Ray settings can open ports and name hosts, so only those on memory stay."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("RAY_", "OTEL_")) or name.startswith("RAY_memory_")
        }
        # Without this file in its HOME, Ray asks cloud metadata addresses who hosts it.
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        unproxied = kept.get("no_proxy") or kept.get("NO_PROXY")
        trials = most_trials(self.cores)
        memory = self._shared_by_tasks + trials * TRIAL_BYTES
        return kept | {
            **dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(scratch)),
            "PYTHONUSERBASE": site.getuserbase(),  # `pip install --user` is found through HOME.
            "no_proxy": ",".join(filter(None, ("127.0.0.1,localhost", unproxied))),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # This means loopback, on Linux too.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_OVERRIDE_RESOURCES": json.dumps({"memory": memory}),
            # Ray would end an idle worker for each trial's process, and soon start it anew.
            "RAY_num_workers_soft_limit": str(self.cores + trials),
            # Workers that start ahead lack the job's environment, so no task could use them.
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            # A head that refuses connections on loopback is dead. Ray would wait for a minute.
            "RAY_gcs_rpc_server_reconnect_timeout_s": "5",
            "RAY_enable_metrics_collection": "0",
            "RAY_GRAFANA_HOST": "DISABLED",
            "RAY_PROMETHEUS_HOST": "http://127.0.0.1:0",
        }
