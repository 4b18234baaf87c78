"""Corpora that audb publishes, downloaded once into audb's own cache."""

import sys
from pathlib import Path

from features.corpus.listing import Listing
from features.corpus.source import PUBLISHED_VERSIONS, CorpusSource
from features.errors import InputError
from features.layouts.audformat_database import list_database


def list_published(source: CorpusSource) -> Listing:
    import audb

    name = source.path.lower() if source.path.lower() in PUBLISHED_VERSIONS else source.path
    version = source.version or PUBLISHED_VERSIONS[name]
    try:
        database = audb.load(
            name, version=version, full_path=False, num_workers=8, verbose=sys.stderr.isatty()
        )
    except Exception as error:  # each of audb's back ends has errors of its own
        raise InputError(
            f"There is no folder {Path(source.path).absolute()}, and audb could not download "
            f"{name} {version}: {error}\nCheck the connection, or give the folder of a copy."
        ) from None
    listing = list_database(database, Path(database.root), source)
    listing.notes.append(f"This is {name} {version} from audb, in {database.root}.")
    return listing
