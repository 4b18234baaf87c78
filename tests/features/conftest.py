import itertools
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile

from features.command import run
from features.corpus.source import CorpusSource
from features.loading import load_corpus


@pytest.fixture(scope="session")
def tone():
    """Makes a noisy tone that differs from every other one made."""
    seeds = itertools.count()

    def make(seconds=0.3, rate=16000, hertz=200):
        time = np.arange(round(seconds * rate)) / rate
        noise = np.random.default_rng(next(seeds)).normal(0, 0.02, len(time))
        return (0.3 * np.sin(2 * np.pi * hertz * time) + noise).astype(np.float32)

    return make


@pytest.fixture(scope="session")
def write_sound(tone):
    """Writes a new tone, or given samples, in the format that the suffix names."""

    def write(path, samples=None, rate=16000, subtype=None, **shape):
        path.parent.mkdir(parents=True, exist_ok=True)
        samples = tone(rate=rate, **shape) if samples is None else samples
        if path.suffix.lower() in (".avi", ".mkv"):
            write_video(path, samples, rate)
        else:
            soundfile.write(path, samples, rate, subtype)
        return path

    return write


def write_video(path, samples, rate):
    """A real video file: one small picture, and the samples as 16-bit stereo."""
    import av

    with av.open(str(path), "w") as container:
        video = container.add_stream("rawvideo", rate=25, width=16, height=16)
        audio = container.add_stream("pcm_s16le", rate=rate, layout="stereo")
        container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")))
        interleaved = np.repeat((samples * 32768).astype(np.int16), 2)[None]
        frame = av.AudioFrame.from_ndarray(interleaved, format="s16", layout="stereo")
        frame.rate = rate
        container.mux(audio.encode(frame))


@pytest.fixture
def manifest(tmp_path, write_sound):
    """A sound corpus of 3 speakers x 2 classes x 3 takes, such as wav/ann_joy_0.wav."""
    lines = ["file,speaker,label"]
    for speaker, label, take in itertools.product(("ann", "bob", "eve"), ("joy", "sad"), range(3)):
        file = f"wav/{speaker}_{label}_{take}.wav"
        write_sound(tmp_path / file, hertz=300 if label == "joy" else 150)
        lines.append(f"{file},{speaker},{label}")
    path = tmp_path / "corpus.csv"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="session")
def load():
    return lambda path, **settings: load_corpus("test", CorpusSource(path=str(path), **settings))


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a command's `main` as from a shell, and returns its exit status and all it printed."""

    def call(main, *arguments):
        monkeypatch.setattr(sys, "argv", ["command", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            run(main)
        return exit.value.code, "".join(capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def enterface(tmp_path_factory, shared, write_sound):
    """A small AVI file at each path of eNTERFACE'05, whose pitch gives its emotion."""
    folder = tmp_path_factory.mktemp("enterface")
    paths = (shared / "inputs" / "enterface-paths.txt").read_text().splitlines()
    emotions = sorted({path.split("/")[1] for path in paths})
    for path in paths:
        hertz = 150 + 50 * emotions.index(path.split("/")[1])
        write_sound(folder / path, rate=48000, seconds=0.12, hertz=hertz)
    return folder


PARTITUR = """LHD: Partitur 1.2.11
SAM: 16000
LBD:
ORT:\t0\tsch"on
TRN:\t8000\t8000\t0,1\t001
TRN:\t16000\t16000\t2,3,4\t002
TRN:\t32000\t8000\t5\t003
TRN:\t40000\t8000\t6\t004
TRN:\t56000\t4000\t7\t005
"""
# In the second turn Neutral is the longest single stretch, but anger covers more in all.
USER_STATES = """USH:\t0\t16000\tNeutral
USH:\t16000\t5000\t"Arger/Mi"serfolg\tschwach
USH:\t21000\t6000\tNeutral
USH:\t27000\t6000\t"Arger/Mi"serfolg\tstark
USH:\t33000\t8000\t"Uberlegen/Nachdenken\tschwach
USH:\t41000\t9000\tFreude/Erfolg\tschwach
"""


@pytest.fixture(scope="session")
def smartkom(tmp_path_factory, write_sound, tone):
    """Four sessions with two microphones each. The last has no user states."""
    folder = tmp_path_factory.mktemp("smartkom")
    for number, speaker in enumerate(["AAA", "AAB", "AAC", "AAD"], start=1):
        session = folder / f"w00{number}_pk" / f"w00{number}_pk"
        parts = [(1, 150), (1, 250), (0.5, 350), (1.5, 450)]
        speech = np.concatenate([tone(seconds, hertz=hertz) for seconds, hertz in parts])
        write_sound(session.with_name(f"{session.name}d.wav"), speech)
        write_sound(session.with_name(f"{session.name}h.wav"), seconds=4)
        for name in (speaker, "SMA"):
            text = PARTITUR + (USER_STATES if number < 4 else "")
            session.with_name(f"{session.name}_{name}.par").write_text(text)
    return folder


def _text_form(change, encoding="utf-8", suffix=".csv", **options):
    def save(table, stem):
        path = stem.with_suffix(suffix)
        path.write_text(change(table.to_csv(index=False, **options)), encoding, newline="")
        return path

    return save


def _workbook(table, stem):
    with pd.ExcelWriter(stem.with_suffix(".xlsx")) as book:
        pd.DataFrame({"About": ["Recorded in 2024"]}).to_excel(book, sheet_name="Read me")
        table.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Our recordings"
    return stem.with_suffix(".xlsx")


def _parquet(table, stem):
    table.set_index("file").to_parquet(stem.with_suffix(".parquet"))
    return stem.with_suffix(".parquet")


def _renamed(text):
    return (
        text.replace("file", "Path", 1)
        .replace("speaker", "SPEAKER ID", 1)
        .replace("label", "Emotion", 1)
    )


@pytest.fixture(scope="session")
def saved_forms():
    """Ways in which people save a table: each takes it and a path's stem, and returns the path."""
    return {
        "plain": _text_form(str),
        "tsv": _text_form(str, suffix=".tsv", sep="\t"),
        "german excel": _text_form(str, "cp1252", sep=";", decimal=",", lineterminator="\r\n"),
        "quoted decimal commas": _text_form(str, decimal=","),
        "bom": _text_form(str, "utf-8-sig", quoting=1),
        "unicode text": _text_form(str, "utf-16", ".txt", sep="\t"),
        "windows paths": _text_form(lambda text: text.replace("/", "\\")),
        "another machine": _text_form(lambda text: text.replace("wav/", "D:\\Data\\wav\\")),
        "letter case": _text_form(lambda text: _renamed(text).replace("wav", "WAV")),
        "spaces": _text_form(lambda text: text.replace(",", " , ").replace("\n", " \n ")),
        "empty rows": _text_form(lambda text: text.replace("\n", "\n\n,,\n")),
        "title": _text_form(lambda text: f"Speaker, file and so on\n\nsep=;\n{text}", sep=";"),
        "xlsx": _workbook,
        "parquet": _parquet,
    }


@pytest.fixture
def noise():
    """A feature table of 4 speakers x 3 classes x 5 takes, sorted by class, with no signal."""
    rows = pd.DataFrame(
        [
            (f"wav/{speaker}_{label}_{take}.wav", speaker, label)
            for label in ("anger", "joy", "sadness")
            for speaker in ("s1", "s2", "s3", "s4")
            for take in range(5)
        ],
        columns=["file", "speaker", "label"],
    )
    rows[[f"mfcc_{index}" for index in range(10)]] = np.random.default_rng(0).normal(size=(60, 10))
    return rows


@pytest.fixture
def load_rows(tmp_path, load):
    """Saves a DataFrame as rows.csv, beside the `manifest`, and loads that."""

    def call(rows, **settings):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return load(tmp_path / "rows.csv", **settings)

    return call
