"""Which layout a folder has. To add one, write its reader and give it a line in LAYOUTS."""

from collections.abc import Callable

from features.corpus.listing import Listing
from features.corpus.source import CorpusSource
from features.errors import InputError, some
from features.layouts import named
from features.layouts.audformat_database import audformat_folder
from features.layouts.iemocap import iemocap
from features.layouts.msp_podcast import msp_podcast
from features.layouts.pattern import HELP, by_pattern, examples
from features.layouts.smartkom import smartkom
from features.layouts.tree import Tree

Reader = Callable[[Tree, CorpusSource], Listing | None]
"""Lists the utterances of a folder, or returns None if it has another layout."""

LAYOUTS: dict[str, Reader] = {
    "emodb": named.folder_of(named.EMODB),
    "enterface": named.enterface,
    "smartkom": smartkom,
    "ravdess": named.folder_of(named.RAVDESS),
    "crema-d": named.folder_of(named.CREMA_D),
    "ased": named.ASED,
    "iemocap": iemocap,
    "msp-podcast": msp_podcast,
    "audformat": audformat_folder,
}
SUBSETS = {
    "emodb": ["natural"],
    "ravdess": ["speech", "song"],
    "iemocap": ["improvised", "scripted"],
}


def recognise(tree: Tree, source: CorpusSource) -> Listing | None:
    if source.layout:
        if source.layout not in LAYOUTS:
            raise InputError(f"Unknown layout '{source.layout}'. Folders: {', '.join(LAYOUTS)}.")
        return LAYOUTS[source.layout](tree, source)
    # A database's own tables outrank what its file names suggest.
    if "db.yaml" in tree.files:
        return LAYOUTS["audformat"](tree, source)
    found = [listing for read in LAYOUTS.values() if (listing := read(tree, source))]
    if len(found) > 1:
        raise InputError(
            f"{tree.root} holds several corpora ({', '.join(listing.kind for listing in found)}). "
            "Give the folder of one, or choose with `layout`."
        )
    return found[0] if found else None


def recognise_names(names: Tree) -> Listing | None:
    """What a table's file names say, if most of them are those of a corpus that we know."""
    for layout in named.NAMES:
        matches = layout.matches(names.files)
        if 2 * len(matches) > len(names.files) and layout.fits(matches, len(names.files)):
            return Listing.of(layout.kind, names.root, map(layout.row, matches, matches.values()))
    return None


def list_folder(tree: Tree, source: CorpusSource) -> Listing:
    if source.pattern:
        return by_pattern(tree, source.pattern, tree.audio)
    if listing := recognise(tree, source):
        return listing
    tables = tree.ending(".csv", ".tsv", ".xlsx", ".jsonl", ".parquet", ".arff", ".npz")
    hint = f"\nTo use a manifest or feature table, give its path: {some(tables)}." if tables else ""
    if not tree.audio:
        raise InputError(f"{tree.root} holds no audio files.{hint}")
    for layout in named.NAMES:
        matches = layout.matches(tree.audio)
        if 2 * len(matches) > len(tree.audio) and (codes := layout.foreign_codes(matches)):
            raise InputError(
                f"{tree.root} is not {layout.kind}, though its files are named alike: that has no "
                f"emotion {some(sorted(set(codes)))}. To read speakers and labels from these "
                f"names, set `pattern: '{layout.pattern}'`.{hint}"
            )
    raise InputError(
        f"{tree.root} is not laid out like {source.layout or ', '.join(LAYOUTS)}. "
        f"Its paths look like:\n{examples(tree.audio)}\n"
        "Say where speaker and label are with a `pattern` in the spec:\n"
        f"  corpora:\n    mine:\n      path: {tree.root}\n"
        f"      pattern: '{{label}}/{{speaker}}_*.wav'\n{HELP}{hint}"
    )
