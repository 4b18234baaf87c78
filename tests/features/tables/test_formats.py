import csv
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from features.errors import InputError

FEATURES = [f"mfcc_{index}" for index in range(10)]


def arff(rows, line):
    attributes = ["file string", "speaker {s1,s2,s3,s4}", "class {anger,joy,sadness}"]
    attributes += [f"{name} numeric" for name in FEATURES]
    head = ["@relation r", *(f"@attribute {a}" for a in attributes), "@data"]
    return "\n".join([*head, *(line(list(map(str, row))) for row in rows.to_numpy())])


def sparse(cells):
    given = (f"{i} {cell}" for i, cell in enumerate(cells) if cell not in ("0.0", "s1", "anger"))
    return "{" + ", ".join(given) + "}"


def r_table(rows, separator):
    named = rows.set_axis([str(n + 1) for n in range(len(rows))])
    return named.to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC)


FORMS = {
    "arff.csv": lambda rows: arff(rows, ",".join),
    "weights.arff": lambda rows: arff(rows, lambda cells: ",".join(cells) + ", {0.75}"),
    "sparse.arff": lambda rows: arff(rows, sparse),
    "sparse weights.arff": lambda rows: arff(rows, lambda cells: sparse(cells) + ",{2}"),
    "r.tsv": lambda rows: r_table(rows, "\t"),
    "r.txt": lambda rows: r_table(rows, " "),
    "r.csv": lambda rows: r_table(rows, ","),
    "named rows.tsv": lambda rows: rows.set_index("file").to_csv(sep="\t", index_label=False),
    "lines.jsonl": lambda rows: "\n\n".join(map(json.dumps, rows.to_dict("records"))),
    "lines.json": lambda rows: "\n".join(map(json.dumps, rows.to_dict("records"))),
    "list.json": lambda rows: json.dumps(rows.to_dict("records")),
    "by id.json": lambda rows: json.dumps(rows.to_dict("index")),
    "opensmile.csv": lambda rows: rows.assign(
        start=pd.Timedelta(0), end=pd.Timedelta(1.5, "s")
    ).to_csv(index=False),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_table_is_the_same_in_each_form(noise, load, load_rows, tmp_path, name):
    noise.loc[::3, "mfcc_2"] = 0
    (tmp_path / name).write_text(FORMS[name](noise))
    found, expected = load(tmp_path / name), load_rows(noise)
    assert found.table_columns == FEATURES
    same = ["file", "speaker", "label", "digest"]
    assert found.rows[same].equals(expected.rows[same])


def test_npz_labels_may_be_columns(noise, load, load_rows, tmp_path):
    codes = pd.factorize(noise["label"])[0][:, None]
    groups = noise[["speaker"]].to_numpy(str)
    np.savez(tmp_path / "a.npz", mfcc=noise[FEATURES].to_numpy(), y=codes, groups=groups)
    assert load(tmp_path / "a.npz").rows["label"].value_counts().to_dict() == dict.fromkeys(
        "012", 20
    )


def test_a_broken_json_line_is_named(tmp_path, load):
    (tmp_path / "a.jsonl").write_text('{"file": "a.wav"}\n{"file": a.wav}\n')
    with pytest.raises(InputError, match="row 2, character 10"):
        load(tmp_path / "a.jsonl")


@pytest.mark.parametrize("name", ["{}.wav", "../../{}.wav", "same.wav", ""])
def test_hugging_face_parquet_with_its_audio_inside(manifest, load, tmp_path, name):
    rows = pd.read_csv(manifest)
    audio = [
        {"bytes": (tmp_path / file).read_bytes(), "path": name.format(number) or None}
        for number, file in enumerate(rows["file"])
    ]
    labels = (rows["label"] == "sad").astype(int)
    table = pa.table(
        {"file": rows["file"], "audio": audio, "speaker_id": rows["speaker"], "label": labels}
    )
    described = {"info": {"features": {"label": {"names": ["joy", "sad"], "_type": "ClassLabel"}}}}
    path = tmp_path / "train.parquet"
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(described)}), path)
    facts = ["digest", "speaker", "label"]
    for settings in ({}, {"columns": {"file": "audio"}}):
        corpus = load(path, **settings)
        assert sorted(corpus.rows[facts].to_numpy().tolist()) == sorted(
            load(manifest).rows[facts].to_numpy().tolist()
        )
        assert all(clip.source.resolve().is_relative_to(corpus.root) for clip in corpus.clips())


def test_a_recording_named_like_a_speaker_does_not_make_a_manifest(
    noise, load_rows, write_sound, tmp_path
):
    write_sound(tmp_path / "s1.wav")
    assert load_rows(noise.drop(columns="file")).kind == "table"


@pytest.mark.parametrize(
    ("name", "speaker"),
    [
        ("Ses0{s}F_impro01_M{n:03}", "Ses01M"),
        ("MSP-IMPROV-S01A-F0{s}-R-FF{n:02}.wav", "F01"),
        ("100{s}_DFA_ANG_XX.wav", "1001"),
    ],
)
def test_speakers_from_recognised_names(noise, load_rows, name, speaker):
    files = [name.format(s=s[1], n=n) for n, s in enumerate(noise["speaker"])]
    rows = load_rows(noise.drop(columns="speaker").assign(file=files)).rows
    assert (rows["speaker"][0], rows["speaker"].nunique(), rows["label"].nunique()) == (
        speaker,
        4,
        3,
    )


def test_a_manifest_takes_speakers_from_names_and_keeps_its_labels(
    tmp_path, write_sound, load_rows
):
    files = ["03a01Wa.wav", "03a01Na.wav", "08a01Wa.wav"]
    for file in files:
        write_sound(tmp_path / file)
    rows = load_rows(pd.DataFrame({"path": files, "emotion": ["high", "low", "high"]})).rows
    assert rows[["speaker", "label"]].to_numpy().tolist() == [
        ["03", "low"],
        ["03", "high"],
        ["08", "high"],
    ]
