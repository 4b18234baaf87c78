"""MSP-Podcast: Labels/labels_consensus.csv beside Audios/."""

from pathlib import Path

import pandas as pd

from features.corpus.columns import ALIASES, plain
from features.corpus.listing import RATING, Listing, stem
from features.corpus.source import CorpusSource, Role
from features.errors import InputError, some
from features.layouts.tree import Tree

COLUMNS: dict[Role, str] = {"file": "FileName", "speaker": "SpkrID", "label": "EmoClass"}
RATINGS = {"arousal": "EmoAct", "valence": "EmoVal", "dominance": "EmoDom"}
LABELS = {
    "A": "anger",
    "S": "sadness",
    "H": "happiness",
    "U": "surprise",
    "F": "fear",
    "D": "disgust",
    "C": "contempt",
    "N": "neutral",
    "O": "other",
    "X": "no agreement",
}


def msp_podcast(tree: Tree, source: CorpusSource) -> Listing | None:
    if not (found := tree.ending("labels_consensus.csv")):
        return None
    path = tree.root / min(found, key=len)
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        columns = _select_columns(table, path, source)
        # Of several files with one name, the one in Audios/ is the corpus's own.
        by_preference = sorted(tree.audio, key=lambda file: "/Audios/" not in f"/{file}")
        sounds = {stem(file): file for file in reversed(by_preference)}
        has_emotion_codes = columns["label"].name == COLUMNS["label"]
        rows = {
            "file": [sounds.get(stem(name), f"Audios/{name}") for name in columns["file"]],
            "speaker": columns["speaker"],
            "label": columns["label"].replace(LABELS) if has_emotion_codes else columns["label"],
            "gender": table["Gender"],
            "split": table["Split_Set"],
            **{
                RATING + name: pd.to_numeric(table[column], errors="coerce")
                for name, column in RATINGS.items()
            },
        }
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{path} is not as MSP-Podcast has it ({error!r}). Give that file as the corpus's "
            "path, and the folder of the recordings as `audio`."
        ) from None
    listing = Listing("msp-podcast", tree.root, pd.DataFrame(rows), mapped_roles=set(COLUMNS))
    listing.label_column = str(columns["label"].name)
    if has_emotion_codes and not source.targets and source.subset != "all":
        is_class = ~listing.rows["label"].isin([LABELS["O"], LABELS["X"]])
        listing.keep(is_class, "labelled 'other' or without agreement (`subset: all` keeps them)")
    return listing


def _select_columns(
    table: pd.DataFrame, path: Path, source: CorpusSource
) -> "dict[Role, pd.Series[str]]":
    """Return the column for each role: the one that `source.columns` names, or the corpus's own."""
    names = {plain(name): name for name in table.columns}
    columns = {}
    for role, default in COLUMNS.items():
        name = source.columns.get(role, default)
        if name is None:
            columns[role] = pd.Series("", table.index)
        elif plain(name) in names:
            columns[role] = table[names[plain(name)]]
        elif name == default or plain(name) in ALIASES[role]:
            columns[role] = table[default]
        else:
            raise InputError(
                f"`columns.{role}` is '{name}', but {path} has only {some(table.columns, 12)}."
            )
    return columns
