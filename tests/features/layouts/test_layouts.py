import itertools
import re
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from features.audio import read_audio
from features.errors import InputError
from features.layouts.pattern import compile_pattern
from features.layouts.smartkom import Span, longest_state, read_tiers


@pytest.fixture
def tree(tmp_path, write_sound):
    def make(*files):
        for file in files:
            write_sound(tmp_path / file)
        return tmp_path

    return make


def listed(corpus, *columns):
    return [tuple(row) for row in corpus.rows[[*columns, "speaker", "label"]].to_numpy()]


def test_the_real_emodb_and_its_natural_subset(shared, load):
    folder = shared / "corpora" / "emodb"
    rows = load(folder).rows
    assert (len(rows), rows["speaker"].nunique()) == (535, 10)
    assert rows.loc[0, ["file", "speaker", "label"]].tolist() == [
        "wav/03a01Fa.wav",
        "03",
        "happiness",
    ]
    natural = load(folder / "wav", subset="natural").rows["label"]
    assert natural.value_counts().sort_index().tolist() == [127, 79, 38, 55, 64, 78, 52]


def test_the_real_ravdess_and_its_identical_pair(shared, load):
    corpus = load(shared / "corpora" / "ravdess")
    assert [corpus.rows[column].nunique() for column in ("file", "speaker", "label")] == [
        720,
        12,
        8,
    ]
    assert "1 recording repeated within a speaker" in corpus.notes[0]


def test_litter_and_stray_capitals(tree, load):
    folder = tree("03a01Fa.wav", "03A01wa.WAV", "08a01Fa.wav", "__MACOSX/09a01Fa.wav", "intro.wav")
    (folder / "._03a01Fa.wav").write_bytes(b"resource fork")
    (folder / "loop").symlink_to(folder)
    corpus = load(folder)
    assert listed(corpus) == [("03", "happiness"), ("03", "anger"), ("08", "happiness")]
    assert "intro.wav" in corpus.notes[0]
    with pytest.raises(InputError, match=r"erkennung\.txt"):
        load(folder, subset="natural")
    with pytest.raises(InputError, match="no subset 'song', only all, natural"):
        load(folder, subset="song")


def test_ravdess_takes_count_once_and_song_is_apart(tree, load):
    speech = ["Actor_01/03-01-05-01-01-01-01.wav", "Actor_02/03-01-04-01-01-01-02.wav"]
    song = [file.replace("03-01", "03-02") for file in speech]
    folder = tree(*speech, *song, f"again/{speech[0]}", "01-01-05-01-01-01-01.avi")
    assert listed(load(folder), "file") == [(speech[0], "01", "angry"), (speech[1], "02", "sad")]
    assert load(folder, subset="song").rows["file"].tolist() == song
    assert len(load(folder, subset="all").rows) == 4


def test_crema_d_prefers_wav(tree, load):
    folder = tree(
        "AudioWAV/1001_DFA_ANG_XX.wav", "AudioMP3/1001_DFA_ANG_XX.mp3", "1040_ITH_SAD_X.wav"
    )
    assert listed(load(folder), "file") == [
        ("AudioWAV/1001_DFA_ANG_XX.wav", "1001", "anger"),
        ("1040_ITH_SAD_X.wav", "1040", "sad"),
    ]


def test_two_corpora_in_one_folder_need_a_choice(tree, load):
    folder = tree("03a01Fa.wav", "08a01Wa.wav", "1001_DFA_ANG_XX.wav")
    with pytest.raises(InputError, match=r"several corpora \(emodb, crema-d\)"):
        load(folder)
    assert len(load(folder, layout="emodb").rows) == 2


def test_enterface_trusts_its_folders(enterface, load):
    corpus = load(enterface)
    rows = corpus.rows
    assert corpus.kind == "enterface"
    assert (len(rows), rows["speaker"].nunique(), rows["label"].nunique()) == (1287, 43, 6)
    named_12 = rows[rows["file"].str.contains("/s12_")]
    assert Counter(named_12["speaker"]) == {"11": 30, "12": 30}
    assert "6 files of subject 6" in corpus.notes[0]


def test_smartkom_turns_take_the_state_that_covers_most_of_them(smartkom, load):
    corpus = load(smartkom)
    turns = [(0.5, 1.0, "neutral"), (1.0, 2.0, "anger"), (2.0, 2.5, "pondering"), (2.5, 3.0, "joy")]
    assert listed(corpus, "start", "end") == [
        (start, end, speaker, label)
        for speaker in ("AAA", "AAB", "AAC")
        for start, end, label in turns
    ]
    session = read_audio(smartkom / "w001_pk" / "w001_pkd.wav")
    np.testing.assert_array_equal(next(corpus.waveforms([1])), session[16000:32000])
    assert "w004_pk_AAD.par" in corpus.notes[0]
    assert "3 turns that no user state covers" in corpus.notes[1]


spans = st.builds(
    lambda begin, length, text: Span(begin, begin + length, text),
    st.integers(0, 50),
    st.integers(1, 50),
    st.sampled_from(["Neutral", "Restklasse", "Freude/Erfolg"]),
)


@given(st.lists(spans, max_size=5), st.lists(spans, max_size=5), st.sampled_from([" ", "\t", "  "]))
def test_partitur_tiers_survive_writing_and_labels_follow_a_count_of_samples(turns, states, gap):
    lines = [
        gap.join([tier, str(span.begin), str(span.end - span.begin), span.text, "more\r"])
        for tier, group in (("TRN:", turns), ("ORT:", turns), ("USH:", states))
        for span in group
    ]
    assert read_tiers("\n".join(["LHD: Partitur 1.3", *lines])) == (turns, states)
    for turn in turns:
        ticks = range(turn.begin, turn.end)
        cover = Counter(s.text for s in states for tick in ticks if s.begin <= tick < s.end)
        assert cover[longest_state(turn, states)] == max(cover.values(), default=0)


def test_a_garbled_partitur_names_its_line(smartkom, load, tmp_path):
    folder = shutil.copytree(smartkom, tmp_path / "copy")
    (folder / "w001_pk" / "w001_pk_AAA.par").write_text("LBD:\nTRN: soon\n")
    with pytest.raises(InputError, match=r"w001_pk_AAA\.par, line 2: TRN: needs a begin"):
        load(folder)


def test_iemocap_speakers_come_from_the_last_field(tree, load, write_sound):
    labels = {"F000": "neu", "F001": "exc", "F002": "xxx", "M000": "hap", "M001": "fru"}
    dialog = "Ses01F_impro01"
    folder = tree(*(f"Session1/sentences/wav/{dialog}/{dialog}_{turn}.wav" for turn in labels))
    write_sound(folder / f"Session1/dialog/wav/{dialog}.wav", seconds=5)
    evaluation = folder / f"Session1/dialog/EmoEvaluation/{dialog}.txt"
    evaluation.parent.mkdir()
    evaluation.write_text(
        "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n"
        + "".join(
            f"[{second}.0000 - {second}.5000]\t{dialog}_{turn}\t{label}"
            f"\t[1.{second}, 2.{second}, 3.{second}]\n"
            "C-E1:\tNeutral;\n"
            for second, (turn, label) in enumerate(labels.items())
        )
    )
    usual = [("Ses01F", "neutral"), ("Ses01F", "happiness"), ("Ses01M", "happiness")]
    assert listed(load(folder)) == listed(load(folder, subset="improvised")) == usual
    assert {"excitement", "frustration"} < set(load(folder, subset="all").rows["label"])
    ratings = load(folder, targets=["arousal", "valence"]).ratings
    assert (len(ratings), ratings.iloc[2].tolist()) == (5, [2.2, 1.2])
    shutil.rmtree(folder / "Session1" / "sentences")
    assert load(folder).rows["end"].tolist() == [0.5, 1.5, 3.5]


@pytest.fixture
def database(tmp_path, write_sound):
    """An audformat database named like the published EMO-DB, with its tables."""
    import audformat

    files = [f"wav/{number}.wav" for number in range(4)]
    for file in files:
        write_sound(tmp_path / "db" / file, seconds=1)
    db = audformat.Database("emodb")
    db.schemes["speaker"] = audformat.Scheme("int", labels=[3, 8])
    db.schemes["emotion"] = audformat.Scheme("str", labels=["anger", "fear"])
    for table, column, values in [
        ("files", "speaker", [3, 3, 8, 8]),
        ("emotion", "emotion", ["anger", "fear"] * 2),
    ]:
        db[table] = audformat.Table(audformat.filewise_index(files))
        db[table][column] = audformat.Column(scheme_id=column)
        db[table][column].set(values)
    db["turns"] = audformat.Table(
        audformat.segmented_index(files[1:3], ["0s", "0.5s"], ["0.5s", pd.NaT])
    )
    db["turns"]["mood"] = audformat.Column()
    db["turns"]["mood"].set(["up", "down"])
    db.save(str(tmp_path / "db"), storage_format="csv")
    return tmp_path / "db"


def test_audformat_joins_speakers_to_files_and_to_segments(database, load):
    assert listed(load(database)) == list(itertools.product(["3", "8"], ["anger", "fear"]))
    corpus = load(database, columns={"label": "turns.mood"})
    assert listed(corpus, "start") == [(0, "3", "up"), (0.5, "8", "down")]
    assert [len(waveform) for waveform in corpus.waveforms()] == [8000, 8000]
    with pytest.raises(InputError, match=r"no column for feeling, only .*turns\.mood"):
        load(database, columns={"label": "feeling"})


def test_a_published_corpus_is_downloaded_in_its_pinned_version(
    database, load, tmp_path, monkeypatch
):
    import audb

    (tmp_path / "host" / "local").mkdir(parents=True)
    repository = audb.Repository("local", str(tmp_path / "host"), "file-system")
    monkeypatch.setattr(audb.config, "REPOSITORIES", [repository])
    for variable in ("AUDB_CACHE_ROOT", "AUDB_SHARED_CACHE_ROOT"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    monkeypatch.chdir(tmp_path)
    expected = load(database).rows
    audb.publish(str(database), "1.4.1", repository, verbose=False)
    (database / "db.emotion.csv").write_text(
        (database / "db.emotion.csv").read_text().replace("fear", "anger", 1)
    )
    audb.publish(str(database), "2.0.0", repository, verbose=False)
    shutil.rmtree(database)

    corpus = load("emodb")
    assert corpus.kind == "emodb"
    assert corpus.rows.equals(expected)
    assert not load("emodb", version="2.0.0").rows.equals(expected)
    with pytest.raises(InputError, match=r"audb could not download emodb 9\.0\.0"):
        load("emodb", version="9.0.0")
    (tmp_path / "emodb").mkdir()
    with pytest.raises(InputError, match="holds no audio"):
        load("emodb")


def test_any_folder_through_a_pattern(tree, load):
    folder = tree("Ärger/03_a.wav", "Ärger/3_b_c.wav", "deep/joy/03_c.WAV", "joy/notes.wav")
    with pytest.raises(
        InputError, match=r"(?s)Ärger/03_a\.wav.*pattern: '\{label\}/\{speaker\}_\*"
    ):
        load(folder)
    corpus = load(folder, pattern="{label}/{speaker}_*.wav")
    assert listed(corpus) == [("03", "Ärger"), ("03", "joy"), ("3", "Ärger")]
    for expected in ("joy/notes.wav", "in more than one way", "differ only in leading zeros"):
        assert expected in " ".join(corpus.notes)
    for pattern, message in [
        ("{label}/*.wav", "has no speaker"),
        ("{label}-{speaker}", "No file"),
    ]:
        with pytest.raises(InputError, match=message):
            load(folder, pattern=pattern)


names = st.text("abcXYZ019äß声 .+()[]", min_size=1, max_size=6)


@given(
    names,
    names,
    names,
    st.permutations(["{speaker}", "{label}", "*"]),
    st.lists(st.sampled_from("/_-$"), min_size=2, max_size=2),
)
def test_a_pattern_finds_what_was_put_into_it(speaker, label, rest, fields, gaps):
    pattern = f"{fields[0]}{gaps[0]}{fields[1]}{gaps[1]}{fields[2]}.wav"
    path = pattern.replace("*", rest).format(speaker=speaker, label=label)
    for written in (
        pattern,
        f"**/{pattern}",
        pattern.replace("{label}", f"{{label:{len(label)}}}"),
    ):
        match = compile_pattern(written).search(f"above/{path}")
        assert match.groupdict() == {"speaker": speaker, "label": label}


def test_other_emotion_codes_are_another_corpus(tree, load):
    folder = tree(*(f"{speaker}a01{code}a.wav" for speaker in (10, 11) for code in "CJNT"))
    with pytest.raises(InputError, match=r"is not emodb.*no emotion C, J") as error:
        load(folder)
    assert "skip_bad" not in str(error.value)
    pattern = re.search("pattern: '(.*)'", str(error.value))[1]
    assert listed(load(folder, pattern=pattern)) == list(itertools.product(["10", "11"], "CJNT"))


def test_ased(tree, load):
    folder = tree("05Angry/a5-03-01-02-50.wav", "04Sad/S4-04-02-01-29.wav")
    assert listed(load(folder)) == [("29", "sad"), ("50", "angry")]


def test_crema_d_leaves_out_its_seven_known_flaws(tree, load, write_sound, tone):
    folder = tree("1001_DFA_ANG_XX.wav", "1002_DFA_SAD_XX.wav")
    write_sound(folder / "1076_MTI_SAD_XX.wav", np.zeros(8000))
    for take, labels in {
        "1006_TIE": "HAP NEU",
        "1013_WSI": "DIS SAD",
        "1017_IWW": "ANG FEA",
    }.items():
        samples = tone()
        for label in labels.split():
            write_sound(folder / f"{take}_{label}_XX.wav", samples)
    for settings in ({}, {"exclude_files": ["1076_MTI_SAD_XX.wav"]}):
        corpus = load(folder, **settings)
        assert len(corpus.rows) == 2
        assert "Left out 7 utterances" in corpus.notes[0]


def test_smartkom_never_takes_another_microphone_unasked(smartkom, load, tmp_path):
    folder = shutil.copytree(smartkom, tmp_path / "copy")
    (folder / "w001_pk" / "w001_pkd.wav").unlink()
    corpus = load(folder)
    assert set(corpus.rows["speaker"]) == {"AAB", "AAC"}
    assert "without microphone d" in " ".join(corpus.notes)
    assert set(load(folder, microphone="h").rows["file"].str[-5]) == {"h"}


def test_msp_podcast(tree, load):
    folder = tree(*(f"Audios/MSP-PODCAST_0001_000{n}.wav" for n in range(4)))
    (folder / "Labels").mkdir()
    (folder / "Labels/labels_consensus.csv").write_text(
        "FileName,EmoClass,EmoAct,EmoVal,EmoDom,SpkrID,Gender,Split_Set\n"
        "MSP-PODCAST_0001_0000.wav,A,6.2,1.8,5.0,30,Male,Train\n"
        "MSP-PODCAST_0001_0001.wav,N,3.0,4.0,3.5,39,Male,Test1\n"
        "MSP-PODCAST_0001_0002.wav,X,4.0,4.4,4.0,39,Male,Test1\n"
        "MSP-PODCAST_0001_0003.wav,N,2.0,4.0,3.0,Unknown,Unknown,Train\n"
    )
    known = {"exclude_speakers": ["Unknown"]}
    assert listed(load(folder, **known), "split") == [
        ("Train", "30", "anger"),
        ("Test1", "39", "neutral"),
    ]
    ratings = load(folder, targets=["arousal", "valence"], **known).ratings
    assert ratings.to_dict("list") == {"arousal": [6.2, 3, 4], "valence": [1.8, 4, 4.4]}
    manifest = load(
        folder / "Labels/labels_consensus.csv", audio="../Audios", targets="arousal", **known
    )
    assert manifest.ratings["arousal"].equals(ratings["arousal"])


def save_database(folder, name, tables):
    """`tables` maps each id to its files and its columns."""
    import audformat

    db = audformat.Database(name)
    for table, (files, columns) in tables.items():
        db[table] = audformat.Table(audformat.filewise_index(files))
        for column, values in columns.items():
            scheme = "float" if isinstance(values[0], float) else "str"
            db.schemes[scheme] = audformat.Scheme(scheme)
            db[table][column] = audformat.Column(scheme_id=scheme)
            db[table][column].set(values)
    db.save(str(folder), storage_format="csv")


@pytest.mark.parametrize("name", ["crema-d", "mine"])
def test_audformat_labels_and_ratings_in_a_table_for_each_split(tree, load, name):
    files = [f"{number}.wav" for number in range(6)]
    tables = {"files": (files, {"speaker": list("aabbcc")})}
    for n, split in enumerate(["train", "dev", "test"]):
        part = files[2 * n : 2 * n + 2]
        tables[f"emotion.categories.desired.{split}"] = part, {"emotion": ["joy", "fear"]}
        tables[f"emotion.face.{split}.gold_standard"] = part, {"emotion": ["fear", "joy"]}
        tables[f"dimensions.{split}"] = part, {"arousal": [n + 0.5, 1.0], "valence": [0.25, n / 2]}
    folder = tree(*files)
    save_database(folder, name, tables)
    settings = {}
    if name == "mine":
        with pytest.raises(InputError, match="disagree") as error:
            load(folder)
        settings = {"columns": {"label": re.search(r"label: ([\w.]+)", str(error.value))[1]}}
    rows = load(folder, **settings).rows
    assert rows["label"].tolist() == ["joy", "fear"] * 3
    assert rows["split"].tolist() == ["train", "train", "dev", "dev", "test", "test"]
    seen = load(folder, columns={"label": "emotion.face.gold_standard.emotion"})
    assert seen.rows["label"].tolist() == ["fear", "joy"] * 3
    assert load(folder, targets=["arousal", "valence"]).ratings.to_dict("list") == {
        "arousal": [0.5, 1, 1.5, 1, 2.5, 1],
        "valence": [0.25, 0, 0.25, 0.5, 0.25, 1],
    }


def test_a_ravdess_database_keeps_song_apart(tree, load):
    files = [f"03-0{mode}-0{n + 3}-01-01-01-0{n}.wav" for mode in (1, 2) for n in (1, 2)]
    folder = tree(*files)
    columns = {"speaker": list("1212"), "emotion": ["sad", "angry"] * 2}
    save_database(folder, "ravdess", {"files": (files, columns)})
    assert load(folder).rows["file"].tolist() == files[:2]
    assert load(folder, subset="song").rows["file"].tolist() == files[2:]
