"""Corpora whose paths give speaker and emotion."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from features.audio import AUDIO_SUFFIXES
from features.corpus.listing import FAULT, Listing, stem
from features.corpus.source import CorpusSource
from features.errors import InputError
from features.layouts.tree import Tree, without_suffix

MIN_SHARE_OF_NAMES = 0.2
MAX_SHARE_OF_SLIPS = 0.02


@dataclass(frozen=True)
class NamedFiles:
    """A layout given by a regular expression for the end of each path, without its suffix.

    Its groups are `speaker`, `label`, and `take`, which is the same in every copy of a recording.
    """

    kind: str
    name: str
    labels: dict[str, str]
    pattern: str = ""
    """The `pattern` for a corpus that has such names but emotion codes of its own."""

    def __call__(self, tree: Tree, source: CorpusSource) -> Listing | None:
        matches = self.matches(tree.audio)
        if not (self.fits(matches, len(tree.audio)) or (matches and source.layout == self.kind)):
            return None
        takes: dict[str, dict[str, str]] = {}
        copies = []
        for file in sorted(matches, key=_preference):
            if (take := matches[file]["take"].lower()) in takes:
                copies.append(file)
            else:
                # A faulty take keeps its code, so that skipping it is seen to lose a class.
                row = self.row(file, matches[file])
                takes[take] = row | {"label": row["label"] or matches[file]["label"]}
        listing = Listing.of(self.kind, tree.root, takes.values())
        listing.left_out(copies, "with the name of a take that is already listed")
        strays = [file for file in tree.audio if file not in matches]
        listing.left_out(strays, f"not named like {self.kind}'s recordings")
        return listing

    def matches(self, files: list[str]) -> dict[str, re.Match[str]]:
        expression = re.compile(f"(?:.*/)?{self.name}", re.IGNORECASE)
        found = {file: expression.fullmatch(without_suffix(file)) for file in files}
        return {file: match for file, match in found.items() if match}

    def fits(self, matches: dict[str, re.Match[str]], n_files: int) -> bool:
        """A few names that happen to fit are not this corpus, nor are names with other codes."""
        is_common = len(matches) >= max(1, MIN_SHARE_OF_NAMES * n_files)
        return is_common and len(self.foreign_codes(matches)) <= max(
            1, MAX_SHARE_OF_SLIPS * len(matches)
        )

    def foreign_codes(self, matches: dict[str, re.Match[str]]) -> list[str]:
        codes = (match.groupdict().get("label", "").upper() for match in matches.values())
        return [code for code in codes if code and code not in self.labels]

    def row(self, file: str, match: re.Match[str]) -> dict[str, str]:
        fields = match.groupdict()
        code, speaker = fields.get("label", ""), fields.get("session", "") + fields["speaker"]
        is_known = not code or code.upper() in self.labels
        fault = "" if is_known else f"{code} is not an emotion code of {self.kind}"
        label = self.labels.get(code.upper(), "")
        return {"file": file, "speaker": speaker, "label": label, FAULT: fault}


def _preference(file: str) -> tuple[int, int]:
    """Of several copies, prefer lossless audio to video, and then the one nearest the root."""
    return AUDIO_SUFFIXES.index("." + file.rpartition(".")[2].lower()), file.count("/")


EMODB = NamedFiles(
    "emodb",
    r"(?P<take>(?P<speaker>\d\d)[ab]\d\d(?P<label>[a-z])[a-z])",
    {
        "W": "anger",
        "L": "boredom",
        "E": "disgust",
        "A": "fear",
        "F": "happiness",
        "T": "sadness",
        "N": "neutral",
    },
    "{speaker:2}???{label:1}?.*",
)

# Modality 02 is video without sound.
RAVDESS = NamedFiles(
    "ravdess",
    r"0[13]-(?P<take>0[12]-(?P<label>\d\d)-\d\d-\d\d-\d\d-(?P<speaker>\d\d))",
    {
        "01": "neutral",
        "02": "calm",
        "03": "happy",
        "04": "sad",
        "05": "angry",
        "06": "fearful",
        "07": "disgust",
        "08": "surprised",
    },
    "??-??-{label}-??-??-??-{speaker}.*",
)

CREMA_D = NamedFiles(
    "crema-d",
    r"(?P<take>(?P<speaker>\d{4})_[a-z]{3}_(?P<label>[a-z]{3})_[a-z]{1,2})",
    {
        "ANG": "anger",
        "DIS": "disgust",
        "FEA": "fear",
        "HAP": "happy",
        "NEU": "neutral",
        "SAD": "sad",
    },
    "{speaker}_???_{label}_*",
)
# One take is silent, and three pairs are one recording under two labels.
CREMA_D_FLAWS = (
    *("1076_MTI_SAD_XX", "1006_TIE_HAP_XX", "1006_TIE_NEU_XX", "1013_WSI_DIS_XX"),
    *("1013_WSI_SAD_XX", "1017_IWW_ANG_XX", "1017_IWW_FEA_XX"),
)

ASED = NamedFiles(
    "ased",
    r"(?P<take>(?P<label>[a-z]\d)-\d\d-\d\d-\d\d-(?P<speaker>\d\d))",
    {"N1": "neutral", "F2": "fearful", "H3": "happy", "S4": "sad", "A5": "angry"},
    "{label}-??-??-??-{speaker}.*",
)

# Only the folders can be trusted: subject 11's files are named s12_*, and others are misspelt.
ENTERFACE = NamedFiles(
    "enterface",
    r"(?P<take>subject[ _]?(?P<speaker>\d+)/(?P<label>[a-z]+)/sentence[ _]?\d+/[^/]+)",
    {
        label.upper(): label
        for label in ("anger", "disgust", "fear", "happiness", "sadness", "surprise")
    },
    "{speaker}/{label}/*/*",
)

# These names give only the speaker. IEMOCAP's is the session and the letter of the last field.
IEMOCAP = NamedFiles("iemocap", r"(?P<session>Ses\d\d)[FM]_\w+_(?P<speaker>[FM])\d+", {})
MSP_IMPROV = NamedFiles("msp-improv", r"MSP-IMPROV-S\d\d[A-Z]-(?P<speaker>[FM]\d\d)-[\w-]+", {})

NAMES = (EMODB, RAVDESS, CREMA_D, ASED, ENTERFACE, IEMOCAP, MSP_IMPROV)

UNCUT_RECORDING = re.compile(r"subject[ _]?6/[a-z]+/[^/]+$", re.IGNORECASE)
LISTENING_SCORES = re.compile(r"(\w{7})\.wav\s+([\d,.]+)\s+([\d,.]+)", re.IGNORECASE)


def folder_of(names: NamedFiles) -> Callable[[Tree, CorpusSource], Listing | None]:
    """The reader of a corpus of which only a part is used."""

    def read(tree: Tree, source: CorpusSource) -> Listing | None:
        if listing := names(tree, source):
            USED_PARTS[names.kind](listing, tree, source)
        return listing

    return read


def keep_natural(listing: Listing, tree: Tree, source: CorpusSource) -> None:
    """Keep the takes that at least 80% of listeners recognised and at least 60% found natural."""
    if source.subset != "natural":
        return
    places = [tree.root / file for file in tree.ending("erkennung.txt")]
    # The root may be wav/ itself.
    places += [folder / "erkennung.txt" for folder in (tree.root, tree.root.resolve().parent)]
    if not (places := [place for place in places if place.is_file()]):
        raise InputError(
            "The natural subset needs the listening test's scores, erkennung.txt, from EMO-DB's "
            f"original download. Put that file in {tree.root}."
        )
    scores = LISTENING_SCORES.findall(places[0].read_text(encoding="latin-1"))
    natural_takes = {
        take.lower()
        for take, recognised, natural in scores
        if float(recognised.replace(",", ".")) >= 80 and float(natural.replace(",", ".")) >= 60
    }
    takes = listing.rows["file"].map(lambda file: stem(file).lower())
    listing.keep(takes.isin(natural_takes), "outside the natural subset")


def enterface(tree: Tree, source: CorpusSource) -> Listing | None:
    uncut = [file for file in tree.audio if UNCUT_RECORDING.search(file)]
    listing = ENTERFACE(Tree(tree.root, sorted(set(tree.audio) - set(uncut))), source)
    if listing:
        listing.left_out(uncut, "of subject 6, whose recordings are not cut into sentences")
    return listing


def keep_speech(listing: Listing, tree: Tree, source: CorpusSource) -> None:
    sung = listing.rows["file"].str.contains(r"(?:^|/)0\d-02(?:-\d\d){5}\.")
    if source.subset == "song":
        listing.keep(sung, "of speech")
    elif source.subset != "all":
        listing.keep(~sung, "of song (`subset: song` or `subset: all` uses them)")


def drop_flaws(listing: Listing, tree: Tree, source: CorpusSource) -> None:
    files = listing.rows["file"]
    flawed = files.map(lambda file: stem(file).upper()).isin(CREMA_D_FLAWS)
    if source.subset != "all":
        reason = "that CREMA-D is known to have silent or under two labels"
        listing.keep(~flawed, f"{reason} ({', '.join(files[flawed].map(stem))})")


# What is left out of a corpus, whether it comes as a folder or as an audformat database.
USED_PARTS = {"emodb": keep_natural, "ravdess": keep_speech, "crema-d": drop_flaws}
