import errno
import io
import os

import numpy as np
import pytest

from features.errors import InputError
from features.files import check_replaceable, load_array, save_arrays


def test_only_an_earlier_output_may_be_replaced(tmp_path):
    def check(name):
        check_replaceable(tmp_path / name, lambda path: path.read_text() == "ours", "a result")

    for name, content in {"ours": b"ours", "empty": b"", "theirs": b"x", "sound": b"\xff"}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link").symlink_to("ours")
    (tmp_path / "dangling").symlink_to("nothing")
    os.mkfifo(tmp_path / "pipe")
    for name in ("new", "ours", "empty"):
        check(name)
    for name in ("theirs", "sound", "link", "dangling", "pipe", "."):
        with pytest.raises(InputError, match="is not replaced"):
            check(name)


def test_damage_gives_none_but_a_failed_read_raises(tmp_path, monkeypatch):
    class Failing(io.FileIO):
        def read(self, size=-1):
            raise OSError(errno.EIO, "Input/output error")

    path = tmp_path / "a.npz"
    assert load_array(path, "x") is None
    save_arrays(path, x=np.arange(3))
    with monkeypatch.context() as patch:
        patch.setattr(io, "open", Failing)
        with pytest.raises(OSError, match="Input/output"):
            load_array(path, "x")
    assert load_array(path, "x").tolist() == [0, 1, 2]
    path.write_bytes(path.read_bytes()[:-30])
    assert load_array(path, "x") is None
