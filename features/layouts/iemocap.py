"""IEMOCAP: sentences labelled in each session's dialog/EmoEvaluation."""

import re

from features.corpus.listing import RATING, Listing, stem
from features.corpus.source import CorpusSource
from features.layouts.tree import Tree

EVALUATION_FILE = re.compile(r"(?:^|/)EmoEvaluation/Ses[^/]+$", re.IGNORECASE)
# The first letter after the session says who wore the markers. The speaker's is in the last field.
SENTENCE = re.compile(
    r"^\[(?P<start>\d+\.?\d*) - (?P<end>\d+\.?\d*)\]\s+"
    r"(?P<name>(?P<dialog>(?P<session>Ses\d\d)[FM]_\w+)_(?P<sex>[FM])\d+)\s+(?P<label>\w+)"
    r"(?:[ \t]+\[(?P<valence>\d\.?\d*), *(?P<arousal>\d\.?\d*), *(?P<dominance>\d\.?\d*)\])?",
    re.MULTILINE,
)
LABELS = {
    "ang": "anger",
    "hap": "happiness",
    "exc": "excitement",
    "neu": "neutral",
    "sad": "sadness",
    "fru": "frustration",
    "fea": "fear",
    "sur": "surprise",
    "dis": "disgust",
    "oth": "other",
}
RATINGS = ("arousal", "valence", "dominance")
NO_AGREEMENT = "xxx"
USUAL_CLASSES = ("anger", "happiness", "neutral", "sadness")


def iemocap(tree: Tree, source: CorpusSource) -> Listing | None:
    sounds = {stem(file): file for file in tree.ending(".flac") + tree.ending(".wav")}
    sentences = [
        (file, sentence)
        for file in filter(EVALUATION_FILE.search, tree.ending(".txt"))
        for sentence in SENTENCE.finditer((tree.root / file).read_text(encoding="latin-1"))
    ]
    if not sentences:
        return None
    only_dialogs = not any(sentence["name"] in sounds for _, sentence in sentences)
    records = []
    for file, sentence in sentences:
        session_folder = file.rpartition("dialog/")[0]
        expected = f"{session_folder}sentences/wav/{sentence['dialog']}/{sentence['name']}.wav"
        record = {
            "file": sounds.get(sentence["name"], expected),
            "speaker": sentence["session"] + sentence["sex"],
            "label": LABELS.get(sentence["label"], sentence["label"]),
            "session": sentence["session"],
            **{RATING + name: float(sentence[name] or "nan") for name in RATINGS},
        }
        if only_dialogs and sentence["dialog"] in sounds:
            record.update(
                file=sounds[sentence["dialog"]], start=sentence["start"], end=sentence["end"]
            )
        records.append(record)

    listing = Listing.of("iemocap", tree.root, records)
    if not source.targets:  # every sentence has ratings, whatever its class
        agreed = listing.rows["label"] != NO_AGREEMENT
        listing.keep(agreed, "on whose label the raters did not agree")
    if not source.targets and source.subset != "all":
        listing.rows["label"] = listing.rows["label"].replace("excitement", "happiness")
        listing.notes.append("Excitement counts as happiness; `subset: all` keeps every class.")
        listing.keep(listing.rows["label"].isin(USUAL_CLASSES), "outside the usual four classes")
    if source.subset in ("improvised", "scripted"):
        improvised = listing.rows["file"].map(stem).str.contains("_impro")
        listing.keep(improvised == (source.subset == "improvised"), f"not {source.subset}")
    return listing
