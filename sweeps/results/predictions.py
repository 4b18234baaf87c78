"""The nested held-out predictions, as a table with a row per utterance and repeat."""

import numpy as np
import pandas as pd

from sweeps.results.estimates import Estimate


def predictions_of(estimate: Estimate) -> pd.DataFrame:
    """Pooled over all rows, they give the estimate's score. Without a nested estimate they are
    those of the best configuration."""
    corpus, target = estimate.corpus, estimate.corpus.target
    speakers = np.asarray(corpus.speaker_names, object)[corpus.speakers]
    described = {
        "corpus": corpus.name,
        "file": corpus.files,
        "speaker": speakers if corpus.speakers_known else "",
        "fold": np.asarray(corpus.fold_names, object)[corpus.folds],
        **target.truth_columns(),
    }
    has_scores = all(map(corpus.ledger.has_scores, estimate.selection.needed))
    tables = []
    for repeat, scores in enumerate(estimate.held_out):
        shown = target.prediction_columns(scores)
        columns = described | (shown if has_scores else {"prediction": shown["prediction"]})
        columns["repeat"] = repeat
        own = {f"own_{n}" if n in columns else n: values for n, values in corpus.columns.items()}
        tables.append(pd.DataFrame(columns | own))
    return pd.concat(tables, ignore_index=True)
