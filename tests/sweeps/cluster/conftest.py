import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack

import pytest

from tests.sweeps.cluster.launches import finish, write_spec


@pytest.fixture(scope="session")
def spec(tmp_path_factory):
    return write_spec(tmp_path_factory.mktemp("spec"))


@pytest.fixture(scope="session")
def undisturbed(spec, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    finish(spec, out)
    return out


@pytest.fixture(scope="module")
def new_host():
    """Makes a network namespace on a private LAN with no way out. Returns its address, and the
    words that run a command in it."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("network namespaces need root and iproute2")
    prefix, numbers = f"elm-{uuid.uuid4().hex[:8]}", iter(range(1, 255))

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True)

    def add_namespace(name):
        ip(f"netns add {name}")
        stack.callback(ip, f"netns delete {name}")
        ip(f"-n {name} link set lo up")

    def new_host():
        number = next(numbers)
        name, address = f"{prefix}-{number}", f"10.77.0.{number}"
        add_namespace(name)
        ip(f"-n {name} link add eth0 type veth peer name port{number} netns {prefix}")
        ip(f"-n {prefix} link set port{number} master switch up")
        ip(f"-n {name} address add {address}/24 dev eth0")
        ip(f"-n {name} link set eth0 up")
        ip(f"-n {name} route add default dev eth0")  # Ray finds its own address by the route.
        return address, ["ip", "netns", "exec", name]

    with ExitStack() as stack:
        add_namespace(prefix)
        ip(f"-n {prefix} link add switch up type bridge")
        yield new_host
