"""Telling whether another machine has the same elm-sweeps.

Machines that may lack the package get this module by value, so it imports nothing of it.
"""

import hashlib
from importlib import metadata, util
from pathlib import Path

PACKAGES = ("elm_core", "features", "sweeps")


def installed_version() -> str | None:
    """The release with a hash of its source, as two checkouts of one release can differ."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        found = util.find_spec(package)
        if found is None or found.origin is None:
            return None
        for path in sorted(Path(found.origin).parent.rglob("[!.]*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    release = next((found.version for found in metadata.distributions(name="elm-sweeps")), "")
    return f"{release} (source {digest.hexdigest()[:10]})".strip()


def source_of(version: str | None) -> str | None:
    """The part that must agree. A copy that Ray uploads has no release number."""
    return version and version.partition("(")[2]
