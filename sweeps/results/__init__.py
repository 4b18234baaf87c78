"""The result store, and all that derives from it: metrics, selection and the answer."""

from sweeps.results.corpus import CorpusResults
from sweeps.results.manifest import Sweep, load_results

__all__ = ["CorpusResults", "Sweep", "load_results"]
