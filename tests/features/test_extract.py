import csv
import os

import numpy as np
import pandas as pd
import pytest

from features import extract


def test_extract_replaces_nothing_of_the_users(manifest, command, noise, tmp_path):
    wide = noise.join(pd.DataFrame(np.ones((60, 70))).add_prefix("f"))
    wide.to_csv(tmp_path / "mine.csv", index=False)
    wide.to_parquet(tmp_path / "mine.parquet")
    noise.to_csv(tmp_path / "from r.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    np.savez(tmp_path / "mine.npz", X=np.ones((3, 70)))
    (tmp_path / "sound.csv").write_bytes((tmp_path / "wav/ann_joy_0.wav").read_bytes())
    (tmp_path / "link.csv").symlink_to(manifest)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    os.mkfifo(tmp_path / "pipe.csv")
    for out in [*before, tmp_path / "pipe.csv"]:
        status, said = command(extract.main, tmp_path, "--out", out, "--features", "is09")
        assert (status, "is not replaced" in said) == (2, True), out
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".npz"])
def test_extract_replaces_its_own_table_and_keeps_ratings(manifest, command, load, suffix):
    pd.read_csv(manifest).assign(liking=np.arange(18) / -4).to_csv(manifest, index=False)
    out = manifest.with_name(f"features{suffix}")
    arguments = [manifest, "--out", out, "--set", "targets=liking", "--features"]
    assert command(extract.main, *arguments, "gemaps")[0] == 0
    assert command(extract.main, *arguments, "is09")[0] == 0
    table = load(out, targets="liking")
    assert table.table.shape == (18, 384)
    assert table.ratings.equals(load(manifest, targets="liking").ratings)
