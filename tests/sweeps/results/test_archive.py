"""Replacing outputs across file systems, and after a failed or interrupted replacement."""

import errno
import resource
import shutil

import pytest

from features.errors import InputError
from sweeps import sweep
from sweeps.results import outputs

NAMES = (
    *("store/sweep.json", "results.csv", "figures/curves.png", "tables/best.csv"),
    *("models/toy/model.json", "models/toy/code/loader.py"),
)


def publish_version(output_directory, version, before_publish=lambda staged: None):
    with outputs.claim(output_directory), outputs.staging(output_directory) as staged:
        for name in NAMES:
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_text(version)
        before_publish(staged)
        outputs.publish(output_directory, staged, version, {})


def assert_versions(output_directory, current, archived):
    assert {(output_directory / name).read_text() for name in NAMES} == {current}
    assert outputs.current_files(output_directory, current) == {}
    contents = [
        {(archive / name.removeprefix("store/")).read_text() for name in NAMES}
        for archive in output_directory.glob("earlier/*")
    ]
    assert contents == [{version} for version in archived]


@pytest.mark.parametrize("name", ["models", "models/toy", "figures", "tables", "store", "earlier"])
@pytest.mark.parametrize("record", [None, b"", b"[]", b'{"hashes": 1}'])
def test_a_link_to_another_disk_stays_and_gets_the_new_outputs(tmp_path, other_disk, name, record):
    publish_version(tmp_path, "first")
    (tmp_path / "earlier").mkdir()
    (tmp_path / name).symlink_to(shutil.move(tmp_path / name, other_disk))
    if record is not None:
        (tmp_path / "store/written.json").write_bytes(record)
    publish_version(tmp_path, "second")
    assert (tmp_path / name).is_symlink()
    assert_versions(tmp_path, "second", ["first"])


def test_a_failed_copy_restores_the_previous_outputs(tmp_path, other_disk):
    (tmp_path / "models").symlink_to(other_disk)
    publish_version(tmp_path, "first")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def exceed_file_size_limit(staged):
        (staged / "models/toy/weights.npz").write_bytes(bytes(2 << 20))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))

    try:
        with pytest.raises(OSError, match=f"Errno {errno.EFBIG}"):
            publish_version(tmp_path, "second", exceed_file_size_limit)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_versions(tmp_path, "first", [])
    publish_version(tmp_path, "second")
    assert_versions(tmp_path, "second", ["first"])


def test_a_partial_archive_is_completed(tmp_path):
    publish_version(tmp_path, "first")
    (archive := tmp_path / "earlier/2027-01-01-120000-x").mkdir(parents=True)
    (tmp_path / "store/sweep.json").rename(archive / "sweep.json")
    (tmp_path / "results.csv").rename(archive / "results.csv")
    publish_version(tmp_path, "second")
    assert_versions(tmp_path, "second", ["first"])


@pytest.mark.parametrize("content", [b"", b"\0\0", b"\xff"])
def test_a_damaged_format_file_is_rewritten(tmp_path, content):
    publish_version(tmp_path, "first")
    intact_content = (tmp_path / "store/FORMAT").read_bytes()
    (tmp_path / "store/FORMAT").write_bytes(content)
    publish_version(tmp_path, "first")
    assert (tmp_path / "store/FORMAT").read_bytes() == intact_content
    assert_versions(tmp_path, "first", [])


@pytest.mark.parametrize("name", ["models", "figures", "store", "earlier", "mlflow"])
def test_a_link_to_an_unmounted_disk_is_refused_before_any_work(tmp_path, name):
    (tmp_path / name).symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match=f"{name} is a symbolic link to .*unmounted"):
        sweep(out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]
