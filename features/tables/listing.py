"""The utterances of a manifest or a feature table."""

from collections.abc import Sequence
from pathlib import Path

from features.corpus.columns import find_roles
from features.corpus.listing import Listing
from features.corpus.screening import is_label_file
from features.corpus.source import CorpusSource
from features.errors import InputError, counted, some
from features.layouts.pattern import by_pattern
from features.layouts.registry import list_folder, recognise_names
from features.layouts.tree import Tree, walk
from features.tables.array_columns import check_array_columns
from features.tables.clips import audio_folder, find_clips
from features.tables.join import join
from features.tables.paths import FileFinder
from features.tables.reading import read_sheet
from features.tables.rows import list_rows
from features.tables.sheet import SURELY_FEATURES, Sheet

# Fewer numeric columns than this are taken for a manifest's notes, such as duration or ratings.
PROBABLY_FEATURES = 8
ROWS_TO_LOOK_FOR_AUDIO_IN = 100


def list_file(path: Path, source: CorpusSource, for_sweep: bool = True) -> Listing:
    sheet = read_sheet(path, source)
    if _is_feature_table(path, sheet, source):
        return _list_table(path, sheet, source, for_sweep)
    if source.manifest:
        raise InputError(f"{path} is a manifest, and `manifest` is for feature tables.")
    listing = list_rows("manifest", path, sheet, source, clips=True)
    listing.root = sheet.audio_folder or audio_folder(path, source)
    find_clips(listing, path, sheet, source)
    _read_names(listing, source, has_labels="label" in find_roles(sheet.header, source))
    if len(sheet.number_names) >= PROBABLY_FEATURES:
        listing.notes.append(
            f"{path.name} is read as a manifest of audio files. If its numeric columns "
            f"({some(sheet.number_names, 3)}) are the features, set `layout: table`."
        )
    return listing


def _is_feature_table(path: Path, sheet: Sheet, source: CorpusSource) -> bool:
    if source.layout not in (None, "manifest", "table"):
        raise InputError(f"{path} is a file, so its `layout` can be manifest or table.")
    if source.layout or source.audio:
        return source.layout == "table"
    count, roles = len(sheet.number_names), find_roles(sheet.header, source)
    if source.manifest or sheet.is_for_features or count >= SURELY_FEATURES:
        return True
    if "file" not in roles:
        # Or a manifest whose file column has a name that we do not know.
        others = (column for i, column in sheet.texts.items() if i not in roles.values())
        return count > 0 and not any(_share_found(path.parent, column) > 0.5 for column in others)
    files = sheet.texts.get(roles["file"], [])
    return count >= PROBABLY_FEATURES and not _share_found(sheet.audio_folder or path.parent, files)


def _share_found(folder: Path, column: list[str]) -> float:
    names, finder = set(column[:ROWS_TO_LOOK_FOR_AUDIO_IN]) - {""}, FileFinder(folder)
    found = filter(None, map(finder.find, names))
    return sum((folder / file).is_file() for file in found) / max(1, len(names))


def _list_table(path: Path, sheet: Sheet, source: CorpusSource, for_sweep: bool) -> Listing:
    names = sheet.number_names
    # A saved model selects its features by name, so other columns cannot change a prediction.
    if for_sweep or not names:
        check_array_columns(path, sheet, source)
    if not names:
        raise InputError(f"{path} has no numeric columns to use as features.")
    has_manifest_file = source.manifest and not Path(source.manifest).expanduser().is_dir()
    elsewhere = filter(None, source.columns.values()) if has_manifest_file else ()
    listing = list_rows("table", path, sheet, source, bool(source.manifest), elsewhere)
    listing.table, listing.table_columns = sheet.numbers, names
    listing.mark_non_finite()
    rows = listing.rows
    is_in_doubt = not (source.layout or source.manifest or sheet.is_for_features)
    if for_sweep and is_in_doubt and len(names) < SURELY_FEATURES and is_label_file(listing):
        raise InputError(
            f"{path} looks like a label file without its audio: its numbers ({some(names, 8)}) "
            "are mostly ids, times or ratings. For a manifest, name the column of audio files, "
            "`columns: {file: YOUR_COLUMN}`, and their folder, `audio: FOLDER`. If the numbers "
            "are the features, set `layout: table`."
        )
    others = [sheet.header[i] for i in sheet.texts if sheet.header[i] not in {"", *names}]
    others = [*sheet.unused_arrays, *others]
    listing.contents = (
        f"{path.name} is a feature table of {counted(len(rows), 'row')} and "
        f"{counted(len(names), 'feature')}, from {names[0]} to {names[-1]}. "
        f"Not features: {some(others, 12) or 'none'}."
    )
    listing.notes.insert(0, listing.contents)
    if source.manifest:
        manifest = Path(source.manifest).expanduser()
        join(listing, _list_manifest(manifest, sheet.header, source), manifest.name, source)
    # openSMILE writes one placeholder for all rows. Two labels or more are the user's own.
    has_labels = len(set(rows["label"]) - {""}) > (0 if source.manifest else 1)
    _read_names(listing, source, has_labels)
    if repeated := int(rows[rows["file"] != ""].duplicated(["file", "start", "end"]).sum()):
        listing.notes.append(
            f"{counted(repeated, 'row')} repeat a file's name. Each row is scored as an utterance."
        )
    return listing


def _list_manifest(path: Path, header: Sequence[str], source: CorpusSource) -> Listing:
    if not path.exists():
        raise InputError(f"There is no manifest at {path.absolute()}.")
    if path.is_dir():
        return list_folder(walk(path), source.model_copy(update={"layout": None}))
    return list_rows("manifest", path, read_sheet(path, source), source, elsewhere=header)


def _read_names(listing: Listing, source: CorpusSource, has_labels: bool) -> None:
    """Take from the files' names what the `pattern` says, or else what the table lacks."""
    rows = listing.rows
    named: Listing | None
    names = Tree(listing.root, sorted(set(rows["file"]) - {""}))
    has_speakers = "speaker" in source.columns or (rows["speaker"] != "").any()
    if source.pattern and not (source.manifest and has_speakers and has_labels):
        named = by_pattern(names, source.pattern, names.files, strays_stay=True)
        listing.mark(~rows["file"].isin(named.rows["file"]), "it does not fit the pattern")
        listing.notes += named.notes
        taken = [column for column in named.rows.columns if column.islower()]
    elif not has_speakers and (named := recognise_names(names)):
        taken = (
            ["speaker"] if has_labels or (named.rows["label"] == "").all() else ["speaker", "label"]
        )
        what = "Speakers and labels" if "label" in taken else "Speakers"
        listing.notes.append(f"{what} are from the file names, as in {named.kind}.")
    else:
        return
    facts = named.rows.set_index("file")
    for column in facts.columns.intersection(taken).difference(
        ["start", "end", *listing.mapped_roles]
    ):
        if (facts[column] != "").any():
            rows[column] = rows["file"].map(facts[column]).fillna("")
