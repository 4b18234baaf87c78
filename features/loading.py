"""From a source to a checked corpus."""

from pathlib import Path

from features.audio import AUDIO_SUFFIXES
from features.corpus import Corpus
from features.corpus.inspection import Inspection, Needs, inspect_listing
from features.corpus.listing import Listing
from features.corpus.source import SYNTHETIC, CorpusSource
from features.errors import InputError
from features.layouts.column_mapping import apply_column_mapping
from features.layouts.pattern import by_pattern
from features.layouts.published import list_published
from features.layouts.registry import SUBSETS, list_folder, recognise
from features.layouts.tree import Tree, walk
from features.parallel import Progress
from features.synthetic import PATTERN, synthetic_folder
from features.tables.listing import list_file


def load_corpus(
    name: str,
    source: CorpusSource,
    progress: Progress | None = None,
    needs_speakers: bool = True,
    unlabelled: tuple[str, str] | None = None,
) -> Corpus:
    """Make every check, and raise one InputError that lists every problem."""
    return inspect_corpus(name, source, progress, True, needs_speakers, unlabelled).checked()


def inspect_corpus(
    name: str,
    source: CorpusSource,
    progress: Progress | None = None,
    for_sweep: bool = True,
    needs_speakers: bool = True,
    unlabelled: tuple[str, str] | None = None,
) -> Inspection:
    """The usable rows, and the problems of the rest. `Needs` explains the last three arguments."""
    needs = Needs(for_sweep, needs_speakers, unlabelled)
    return inspect_listing(name, _list(name, source, for_sweep), source, needs, progress)


def list_corpus(name: str, source: CorpusSource) -> Corpus:
    """The rows to predict for, in a manifest's own order, with any labels or ratings it has.

    No recording is opened, so only `Corpus.clips` leads to the audio.
    """
    needs = Needs(sweep=False, audio=False)
    return inspect_listing(name, _list(name, source, False), source, needs, None).checked()


def _list(name: str, source: CorpusSource, for_sweep: bool) -> Listing:
    listing = _list_anything(source, for_sweep)
    if listing.kind not in ("manifest", "table"):
        apply_column_mapping(listing, source)
    subsets = ["all", *SUBSETS.get(listing.kind, [])]
    if source.subset and source.subset not in subsets:
        raise InputError(
            f"{name} ({listing.kind}) has no subset '{source.subset}', only {', '.join(subsets)}."
        )
    return listing


def _list_anything(source: CorpusSource, for_sweep: bool) -> Listing:
    if source.path == SYNTHETIC:
        tree = walk(synthetic_folder())
        listing = by_pattern(tree, PATTERN, tree.audio)
        listing.kind = SYNTHETIC
        listing.notes.append("This corpus is synthetic: its scores say nothing about real speech.")
        return listing
    path = Path(source.path).expanduser()
    if path.is_dir():
        if source.manifest:
            raise InputError(f"`manifest` is for feature tables. Give {source.manifest} as `path`.")
        if source.audio:
            raise InputError(f"`audio` is for manifests, and {path} is a folder. Give the file.")
        tree = walk(path)
    elif path.is_file() and path.suffix.lower() in AUDIO_SUFFIXES:
        tree = Tree(path.parent, [path.name])
    elif path.is_file():
        return list_file(path, source, for_sweep)
    elif source.is_published:
        return list_published(source)
    else:
        raise InputError(f"There is no folder or file at {path.absolute()}.")
    if not for_sweep and tree.audio and not (source.pattern or source.layout):
        unlabelled = ({"file": file} for file in tree.audio)
        return recognise(tree, source) or Listing.of("folder", tree.root, unlabelled)
    return list_folder(tree, source)
