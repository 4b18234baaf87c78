"""`python -m benchmarks.msp_improv DATA TABLE.csv`: MSP-IMPROV's public features as one table."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from features.command import run


def main(
    data: Annotated[Path, typer.Argument(help="The folder data/ of bagustris/deep_mlp_ser.")],
    table: Annotated[Path, typer.Argument(help="The CSV file to write.")],
) -> None:
    """The features' rows follow the sorted file names, of sessions 1 to 5 and then of session 6."""
    rated = pd.read_csv(data / "improv_data.csv").sort_values("wavfile")
    speaker = rated["wavfile"].str.split("-").str[3]
    rows = rated.assign(speaker=speaker, part=np.where(speaker.str.endswith("06"), "test", "train"))
    names = {"wavfile": "file", "v": "valence", "a": "arousal", "d": "dominance"}
    rows = rows[[*names, "speaker", "part"]].rename(columns=names)
    parts = []
    for part in ("train", "test"):
        own, X = rows[rows["part"] == part], np.load(data / f"feat_hfs_gemaps_msp_{part}.npy")
        parts.append(own.join(pd.DataFrame(X, own.index).add_prefix("x")))
    pd.concat(parts).to_csv(table, index=False, mode="x")


if __name__ == "__main__":
    run(main)
