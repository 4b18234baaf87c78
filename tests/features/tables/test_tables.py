import csv
import datetime
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from features import extract
from features.cache import raw_features
from features.corpus.source import CorpusSource
from features.errors import InputError
from features.loading import load_corpus
from features.recipes import recipe_for
from features.tables import cells, sheet
from features.tables.reading import read_sheet

ANY = CorpusSource(path="any")
FEATURES = [f"mfcc[{index}]" for index in range(12)]


@pytest.fixture
def table():
    """A feature table of 3 speakers x 2 classes x 4 takes, in canonical order."""
    rows = pd.DataFrame(
        [
            (f"wav/{speaker}/{take}.wav", speaker, ["Ärger", "joy"][take % 2])
            for speaker in ("03", "08", "10")
            for take in range(8)
        ],
        columns=["file", "speaker", "label"],
    )
    rows[FEATURES] = np.random.default_rng(0).normal(0, 50, (24, 12)).round(4)
    return rows


def assert_is(corpus, table):
    assert corpus.kind == "table"
    assert corpus.table_columns == FEATURES
    np.testing.assert_array_equal(corpus.table, table[FEATURES].to_numpy(np.float32))
    for column in ("speaker", "label"):
        assert corpus.rows[column].tolist() == table[column].tolist()


def test_a_manifest_is_the_same_in_every_saved_form(manifest, load, saved_forms):
    rows = pd.read_csv(manifest).replace({"joy": "Ärger", "ann": "03"})
    rows = rows.assign(start=0.05, end=0.25, Fold=[1, 2] * 9)
    expected = load(saved_forms["plain"](rows, manifest)).rows
    assert expected.iloc[0][["speaker", "label", "end", "fold"]].tolist() == [
        "03",
        "Ärger",
        0.25,
        "1",
    ]
    for name, save in saved_forms.items():
        found = load(save(rows[::-1], manifest)).rows
        pd.testing.assert_frame_equal(found, expected, check_like=True, obj=name)


def test_a_feature_table_is_the_same_in_every_saved_form(table, load, saved_forms, tmp_path):
    for save in saved_forms.values():
        assert_is(load(save(table[::-1], tmp_path / "table")), table)


def test_columns_are_mapped_and_labels_merged_and_filtered(manifest, load):
    rows = pd.read_csv(manifest).assign(label=["Joy", "joy ", "JOY.", "glee", "sad", "other"] * 3)
    rows.rename(columns={"label": "Gefühl", "file": "Datei"}).to_csv(manifest, index=False)
    with pytest.raises(InputError, match="no column for file, only Datei, speaker, Gefühl"):
        load(manifest)
    columns = {"label": "gefühl", "file": "Datei"}
    assert load(manifest, columns=columns).rows["label"].nunique() == 4
    for settings in (
        {"labels": {"glee": "joy", "Other": None}},
        {"labels": {"glee": "joy"}, "classes": ["joy", "sad"]},
    ):
        corpus = load(manifest, columns=columns, exclude_speakers=["EVE"], **settings)
        assert corpus.rows["label"].str.lower().value_counts().to_dict() == {"joy": 8, "sad": 2}
        assert corpus.rows["label"].nunique() == 2
        assert "Left out 3 utterances" in " ".join(corpus.notes)
    with pytest.raises(InputError, match="`labels` names gleee"):
        load(manifest, columns=columns, labels={"gleee": "joy"})


def test_ratings_beside_audio_are_not_taken_for_features(manifest, load):
    rows = pd.read_csv(manifest)
    rows[FEATURES] = np.random.default_rng(0).random((18, 12))
    rows.to_csv(manifest, index=False)
    assert load(manifest).kind == "manifest"
    assert "layout: table" in load(manifest).notes[0]
    assert load(manifest, layout="table").table_columns == FEATURES


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".npz"])
def test_an_extracted_table_is_the_corpus_it_came_from(manifest, load, command, suffix):
    manifest.write_text(manifest.read_text().replace(",joy", ",=1+1").replace(",ann", ",007"))
    out = manifest.with_name(f"features{suffix}")
    assert command(extract.main, manifest, "--out", out, "--features", "is09")[0] == 0
    audio, table = load(manifest), load(out)
    np.testing.assert_array_equal(raw_features(table, "openear"), raw_features(audio, "is09"))
    assert table.table_columns == recipe_for("is09").names
    same = ["file", "speaker", "label"]
    assert table.rows[same].equals(audio.rows[same])
    if suffix == ".csv":
        assert set(pd.read_csv(out)["label"]) == {"'=1+1", "sad"}


def test_extract_needs_no_labels_and_keeps_its_input(manifest, command):
    out = manifest.with_name("features.csv")
    assert command(extract.main, manifest.parent / "wav", "--out", out)[0] == 0
    assert list(pd.read_csv(out).columns) == ["file", *recipe_for("openear").names]
    status, said = command(extract.main, manifest, "--out", manifest)
    assert (status, "is the input itself" in said) == (2, True)


def test_both_real_arff_files(shared, load, tmp_path):
    live = read_sheet(shared / "inputs" / "emobase-live.arff", ANY)
    assert live.numbers.shape == (1, 988)
    assert live.number_names == recipe_for("emobase").names
    assert live.numbers[0, [0, -1]].tolist() == pytest.approx([4.137665e-07, 4.212027])

    windows = shared / "inputs" / "openear-windows.arff"
    with pytest.raises(InputError, match=r"(?s)10 rows and 6,552 features.*no speaker.*`manifest`"):
        load(windows)
    lines = [f"audio/{n}.wav,s{n % 3},{'ab'[n % 2]}" for n in range(1, 11)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,speaker,label", *lines]))
    corpus = load(windows, manifest=str(tmp_path / "labels.csv"))
    assert corpus.table_columns == recipe_for("openear").names
    assert corpus.rows.loc[3, ["file", "speaker", "label"]].tolist() == ["1.wav", "s1", "b"]
    assert corpus.table[3, 0] == pytest.approx(16.03818)


def test_opensmiles_own_csv_is_labelled_by_its_names(table, load, tmp_path):
    names = [
        f"'{row.speaker}a0{row.Index % 8}{'WF'[row.Index % 2]}a'" for row in table.itertuples()
    ]
    written = pd.concat(
        [pd.DataFrame({"name": names, "frameIndex": 0, "frameTime": 0.0}), table[FEATURES]], axis=1
    )
    written.to_csv(tmp_path / "smile.csv", sep=";", index=False)
    assert_is(load(tmp_path / "smile.csv"), table.replace({"Ärger": "anger", "joy": "happiness"}))


@pytest.mark.parametrize("save", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_the_opensmile_packages_segments_join_by_start(table, load, tmp_path, save):
    table = table.assign(file=table["speaker"] + ".wav", start=table.index % 8 * 1.5)
    times = {
        "start": pd.to_timedelta(table["start"], "s"),
        "end": pd.to_timedelta(table["start"] + 1, "s"),
    }
    path = tmp_path / f"segments.{save.__name__[3:]}"
    save(table.assign(**times).set_index(["file", "start", "end"])[FEATURES], path)
    table.drop(columns=FEATURES)[::-1].to_csv(tmp_path / "labels.csv")
    assert_is(load(path, manifest=str(tmp_path / "labels.csv")), table)


def test_a_join_never_guesses(table, load, tmp_path):
    path, labels = tmp_path / "table.csv", tmp_path / "labels.csv"
    table[["file", *FEATURES]].replace("wav/", "/old/place/", regex=True).to_csv(path)
    table.drop(columns=FEATURES).to_csv(labels)
    assert_is(load(path, manifest=str(labels)), table)
    table.drop(columns=FEATURES)[:8].to_csv(labels)
    with pytest.raises(InputError, match=r"row 10, /old/place/08/0\.wav: it is not in labels\.csv"):
        load(path, manifest=str(labels))
    table.drop(columns=FEATURES).to_csv(labels)
    table[["file", *FEATURES]][:8].replace("wav/03/", "", regex=True).to_csv(path)
    with pytest.raises(InputError, match=r"it fits several rows of labels\.csv"):
        load(path, manifest=str(labels))


def test_npz_and_embedding_columns(table, load, tmp_path):
    X, text = (
        table[FEATURES].to_numpy(),
        {"y": list(table["label"]), "groups": list(table["speaker"])},
    )
    np.savez(tmp_path / "a.npz", mfcc=X, files=list(table["file"]), **text)
    assert_is(load(tmp_path / "a.npz"), table)
    table.drop(columns=FEATURES).assign(mfcc=list(X)).to_parquet(tmp_path / "a.parquet")
    assert_is(load(tmp_path / "a.parquet"), table)
    np.savez(tmp_path / "b.npz", X=X, y=np.array(text["y"], object))
    with pytest.raises(InputError, match="astype"):
        load(tmp_path / "b.npz")


def test_a_recoded_label_is_never_a_feature(table, load, tmp_path):
    code = (table["label"] == "joy").astype(int)
    table.assign(label_id=code, fold=1, Kode=code).to_csv(tmp_path / "table.csv")
    with pytest.raises(InputError, match="label alone determines Kode"):
        load(tmp_path / "table.csv")
    assert_is(load(tmp_path / "table.csv", ignore_columns=["kod*"]), table)


@pytest.mark.parametrize("cell", ["", "?", "inf", "1e99", "n.a.", "1,234", "1,234.5"])
def test_a_cell_that_is_no_plain_number_is_reported(table, load, tmp_path, cell):
    table = table.astype({"mfcc[3]": object})
    table.loc[0, "mfcc[3]"] = cell
    table.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(InputError, match=r"table\.csv row 2, wav/03/0\.wav: .* under mfcc\[3\]"):
        load(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("limit", "unit"),
    [
        ("MAX_UTTERANCES", "rows"),
        ("MAX_COLUMNS", "columns"),
        ("MAX_VALUES", "values"),
        ("MAX_BYTES", "bytes"),
    ],
)
def test_a_table_past_a_limit_is_refused(
    table, load, saved_forms, tmp_path, monkeypatch, limit, unit
):
    monkeypatch.setattr(sheet, limit, 10)
    for form in ("plain", "xlsx", "parquet"):
        with pytest.raises(InputError, match=f"over 10 {unit}, the limit"):
            load(saved_forms[form](table, tmp_path / "table"))


words = st.text("abÄß声019 ,;|\t.=-", min_size=1, max_size=8).map(lambda word: f"w{word}x")
floats = st.floats(width=32, allow_nan=False, allow_infinity=False)
records = st.lists(st.tuples(words, words, words, floats, floats), min_size=1, max_size=6)


@given(
    records,
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(0, 3),
)
def test_any_delimited_table_is_read_back(tmp_path_factory, rows, separator, encoding, titles):
    path = tmp_path_factory.mktemp("any") / "table.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        header = [["A title"]] * titles + [["file", "speaker", "label", "a", "b"]]
        csv.writer(file, delimiter=separator).writerows(header + rows)
    found = read_sheet(path, ANY)
    assert list(zip(*(found.texts[i] for i in range(3)), *found.numbers.T, strict=True)) == rows
    assert found.row_numbers[0] == titles + 2


@given(records, st.sampled_from(["@attribute", "@ATTRIBUTE"]), st.sampled_from(["\n", "\r\n"]))
def test_any_arff_is_read_back(tmp_path_factory, rows, keyword, newline):
    attributes = ["name string", "'a b' numeric", "c REAL", "class {x, y}"]
    lines = ["% made up", "@relation r", *(f"{keyword} {a}" for a in attributes), "@data", ""]
    lines += [f"'{name}', {a:.8e},{b!r},'{label}'" for name, _, label, a, b in rows]
    path = tmp_path_factory.mktemp("any") / "table.arff"
    path.write_text(newline.join(lines), "utf-8", newline="")
    found = read_sheet(path, ANY)
    assert found.number_names == ["a b", "c"]
    read = zip(found.texts[0], found.texts[3], *found.numbers.T, strict=True)
    assert list(read) == [(name, label, a, b) for name, _, label, a, b in rows]


@pytest.mark.parametrize("suffix", [".csv", ".arff", ".xlsx", ".parquet", ".npz"])
@given(
    st.lists(
        st.sampled_from(
            [
                b"file",
                b"speaker",
                b"label",
                b"end",
                b"@data",
                b"@attribute a",
                b"PK",
                b"1.5",
                b"\xff",
                b"\0",
                *(bytes([c]) for c in b",,;\n\n\"' "),
            ]
        ),
        max_size=30,
    )
)
def test_no_file_ends_in_a_traceback(tmp_path_factory, load, suffix, pieces):
    path = tmp_path_factory.getbasetemp() / f"garbage{suffix}"
    for start in (b"", b"file,speaker,label\n"):
        path.write_bytes(start + b"".join(pieces))
        with pytest.raises(InputError):
            load(path)


@given(st.integers(0, 200_000_000))
def test_times_in_every_spelling(milliseconds):
    span = datetime.timedelta(milliseconds=milliseconds)
    plain = str(span.total_seconds())
    for written in (plain, plain.replace(".", ","), str(span), str(pd.Timedelta(span))):
        assert cells.seconds(written) == pytest.approx(milliseconds / 1000)
    assert math.isnan(cells.seconds("NaT"))
    assert cells.seconds("soon") is None


def test_file_names_give_speakers_but_never_replace_a_tables_own_labels(tmp_path, table):
    names = [f"{speaker}a0{take % 8}Wa.wav" for take, speaker in enumerate(table["speaker"])]
    table.assign(file=names).drop(columns="speaker").to_csv(tmp_path / "t.csv", index=False)
    rows = load_corpus("t", CorpusSource(path=str(tmp_path / "t.csv"))).rows
    assert rows[["speaker", "label"]].equals(table[["speaker", "label"]])


def test_a_mapped_column_must_be_in_the_table_or_its_manifest(tmp_path, table):
    table[["file", *FEATURES]].to_csv(tmp_path / "t.csv", index=False)
    votes = np.where(np.arange(24) % 4 < 2, "high", "low")
    table.drop(columns=FEATURES).assign(heard=votes).to_csv(tmp_path / "m.csv", index=False)
    paths = {"path": str(tmp_path / "t.csv"), "manifest": str(tmp_path / "m.csv")}
    corpus = load_corpus("t", CorpusSource(**paths, columns={"label": "heard"}))
    assert corpus.rows["label"].tolist() == votes.tolist()
    with pytest.raises(InputError, match="no column for haerd"):
        load_corpus("t", CorpusSource(**paths, columns={"label": "haerd"}))
