"""Embeddings in list columns and npz arrays become features, or are named in an error."""

import numpy as np
import pandas as pd
import pytest
import soundfile

from features import check, extract
from features.errors import InputError
from sweeps import sweep

RIDGE = [{"model": "ridge", "C": [1]}]
FEATURES = [f"mfcc_{index}" for index in range(10)]


@pytest.fixture
def save_table(noise, tmp_path):
    """Save the noise table with a duration and a column `embedding`, made from each vector."""

    def save(convert, suffix=".parquet"):
        embeddings = [convert(i, vector) for i, vector in enumerate(noise[FEATURES].to_numpy())]
        rows = noise.drop(columns=FEATURES).assign(seconds=noise["mfcc_0"] ** 2)
        rows, path = rows.assign(embedding=embeddings), tmp_path / f"table{suffix}"
        if suffix == ".jsonl":
            rows.to_json(path, orient="records", lines=True, double_precision=15)
        else:
            getattr(rows, f"to_{suffix[1:]}")(path, index=False)
        return path

    return save


def get_scores(path, **settings):
    result = sweep(corpora={"c": {"path": path, **settings}}, models=RIDGE)
    return result.predictions.select_dtypes(float).to_numpy()


def test_nested_embeddings_score_as_flat_ones(save_table):
    expected = get_scores(save_table(lambda _, vector: vector.tolist()))
    assert expected.shape == (60, 3)
    for convert, suffix in [
        (lambda _, vector: [vector.tolist()], ".parquet"),
        (lambda _, vector: vector[:, None].tolist(), ".parquet"),
        (lambda _, vector: {"mean": vector.tolist(), "layer": 4}, ".parquet"),
        (lambda _, vector: [vector.tolist()], ".jsonl"),
    ]:
        np.testing.assert_allclose(get_scores(save_table(convert, suffix)), expected, atol=1e-5)


@pytest.mark.parametrize("bad_value", [None, [], [None], [[1.5, 2.5]]])
def test_row_without_its_embedding_is_named_or_skipped(save_table, command, bad_value):
    path = save_table(lambda index, vector: bad_value if index == 2 else [vector.tolist()])
    status, output = command(check.main, path)
    assert (status, "has 1 problem" in output, "row 3, wav/s1_anger_2" in output) == (2, True, True)
    status, output = command(check.main, path, "--set=skip_bad=true")
    assert (status, "59 utterances" in output, "11 features" in output) == (0, True, True)


@pytest.mark.parametrize(
    ("convert", "suffix", "reason"),
    [
        (lambda _, vector: vector.reshape(2, 5).tolist(), ".parquet", "the shape (2, 5)"),
        (lambda index, vector: vector[: 1 + index % 9].tolist(), ".parquet", "vary from 1 to 9"),
        (lambda _, vector: vector.reshape(2, 5).tolist(), ".jsonl", "nested arrays"),
        (lambda _, vector: vector, ".csv", "arrays as text"),
        (lambda _, vector: vector.tolist(), ".csv", "arrays as text"),
    ],
)
def test_unusable_array_column_is_named(save_table, command, convert, suffix, reason):
    arguments = [save_table(convert, suffix), "--set=layout=table"]
    status, output = command(check.main, *arguments)
    assert (status, "'embedding' cannot be used" in output, reason in output) == (2, True, True)
    status, output = command(check.main, *arguments, "--set=ignore_columns=embedding")
    assert (status, "Not features: " in output, "embedding" in output) == (0, True, True)


def test_integer_lists_are_features_only_on_request(save_table, command):
    arguments = [save_table(lambda _, v: (100 * v).astype(int).tolist()), "--set=layout=table"]
    assert "Not features: embedding" in command(check.main, *arguments)[1]
    assert "11 features" in command(check.main, *arguments, "--set=keep_columns=embedding")[1]


def test_array_column_in_a_data_frame_is_named(save_table):
    rows = pd.read_parquet(save_table(lambda _, vector: vector.tolist()))
    with pytest.raises(InputError, match="'embedding' holds an array in each row"):
        sweep(X=rows, labels="label", models=RIDGE)


def test_decoded_audio_gives_the_features_of_its_files(manifest, command, tmp_path):
    rows = pd.read_csv(manifest)
    rows["audio"] = [
        {"array": soundfile.read(tmp_path / file)[0], "path": file, "sampling_rate": 16000}
        for file in rows.pop("file")
    ]
    rows.to_parquet(tmp_path / "decoded.parquet")
    tables = []
    for path in (manifest, tmp_path / "decoded.parquet"):
        output_path = tmp_path / f"{path.stem}-features.csv"
        assert command(extract.main, path, "--out", output_path, "--features", "is09")[0] == 0
        tables.append(pd.read_csv(output_path))
    pd.testing.assert_frame_equal(*tables)
    assert command(check.main, path, "--set=columns.file=audio")[0] == 0


@pytest.mark.parametrize(
    ("shape", "is_one_hot", "expected_status", "message"),
    [
        ((60, 10, 1), False, 0, "the shape (60, 10, 1), and is read as (60, 10)"),
        ((60, 1, 10), False, 0, "10 features"),
        ((60, 2, 5), False, 2, "`X` has the shape (60, 2, 5)"),
        ((60, 10), True, 2, "y (a one-hot code"),
    ],
)
def test_npz_shapes_are_named(
    noise, command, tmp_path, shape, is_one_hot, expected_status, message
):
    codes = pd.factorize(noise["label"])[0]
    np.savez(
        tmp_path / "table.npz",
        X=noise[FEATURES].to_numpy().reshape(shape),
        y=np.eye(3)[codes] if is_one_hot else codes,
        groups=noise["speaker"].to_numpy(str),
    )
    status, output = command(check.main, tmp_path / "table.npz")
    assert (status, message in output) == (expected_status, True)
