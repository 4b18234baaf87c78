"""How well each column alone predicts the target, and which columns are outliers in that."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import norm, rankdata

Matrix = NDArray[np.float64]

# The probability that any column of a table without signal exceeds the chance level.
SIGNIFICANCE_LEVEL = 0.01
# By how much an outlier's association exceeds that of the best remaining column.
MIN_GAP = 0.4
# A column from which the label was cut has no overlap between classes. A strong measurement has
# some, so half the gap is enough from this association on.
PERFECT_ASSOCIATION = 0.999
NEAR_PERFECT_ASSOCIATION = 0.98
MAX_SAMPLE_ROWS = 4000
COLUMNS_PER_BATCH = 512


def find_outlying_predictors(
    table: NDArray[np.float32],
    truth: "pd.Series[str] | pd.DataFrame",
    speakers: "pd.Series[str]",
    candidate_groups: "pd.Series[str]",
) -> dict[int, float]:
    """Find the candidate columns that predict the target far better than all other columns.

    Acoustic features are correlated, so a strong one has others close behind it. A column that
    derives from the target does not.

    `truth` is the labels, or a column per rating. Its index, like that of `speakers`, holds row
    indices of `table`. `candidate_groups` maps column indices to group names; the columns of a
    group, such as one vote count per class, share its best association. The result maps a column
    index to its association.
    """
    if candidate_groups.empty:
        return {}
    targets = pd.get_dummies(truth.sample(min(len(truth), MAX_SAMPLE_ROWS), random_state=0))
    targets = targets.loc[:, targets.nunique() > 1]
    if targets.empty:
        return {}
    associations, chance_levels = _measure_associations(table, targets, speakers[targets.index])
    candidates = candidate_groups.index.to_numpy()
    by_group = pd.DataFrame(associations.T).loc[candidates].groupby(candidate_groups)
    associations[:, candidates] = by_group.transform("max").T

    best = associations.max(axis=0)
    # The middle one of three ordered classes is separated poorly even by the best features, so a
    # gap counts only near the table's highest association.
    thresholds = np.maximum(chance_levels, best.max() - MIN_GAP / 2)
    has_gap = np.zeros(associations.shape, bool)
    for association, threshold, is_leader in zip(associations, thresholds, has_gap, strict=True):
        ranking = np.argsort(-association)
        # Outliers are a minority of the columns, and every one of them is a candidate.
        leaders = ranking[: (len(ranking) - 1) // 2]
        leaders = leaders[np.logical_and.accumulate(np.isin(leaders, candidates))]
        current, following = association[leaders], association[ranking[1 : len(leaders) + 1]]
        min_gaps = np.where(current >= PERFECT_ASSOCIATION, MIN_GAP / 2, MIN_GAP)
        for rank in np.flatnonzero((current > threshold) & (current - following >= min_gaps)):
            is_leader[leaders[: rank + 1]] = True
    is_outlier = np.asarray(has_gap.any(axis=0))
    # Where each class has its own best feature, a gap for a single class is no sign of a leak.
    is_single_class = isinstance(truth, pd.Series) and has_gap.any(axis=1).sum() == 1
    if is_single_class and best[is_outlier].max() - best[~is_outlier].max() < MIN_GAP:
        return {}
    if is_outlier.any():  # The votes for a class that the audio also separates well have no gap.
        is_outlier[candidates] |= best[candidates] >= NEAR_PERFECT_ASSOCIATION
    return {index: float(best[index]) for index in np.flatnonzero(is_outlier).tolist()}


def _measure_associations(
    table: NDArray[np.float32], targets: pd.DataFrame, speakers: "pd.Series[str]"
) -> tuple[Matrix, Matrix]:
    """Return the associations, shape (n_targets, n_columns), and each target's chance level.

    An association is the absolute rank covariance over its largest possible value: Spearman's
    rho for a rating, and 2 * AUC - 1 for a class against the rest, whatever the class's size.
    """
    row_count, column_count = len(targets), table.shape[1]
    target_ranks = _compute_centred_ranks(targets.to_numpy(float))
    untied_ranks = np.arange(row_count) - (row_count - 1) / 2
    maxima = untied_ranks @ np.sort(target_ranks, axis=0)

    covariances, column_iccs = [], []
    for start in range(0, column_count, COLUMNS_PER_BATCH):
        batch = table[targets.index.to_numpy(), start : start + COLUMNS_PER_BATCH]
        ranks = _compute_centred_ranks(batch)
        covariances.append(target_ranks.T @ ranks)
        column_iccs.append(_compute_intraclass_correlations(ranks, speakers))

    # Rows of one speaker are not independent where both target and columns vary by speaker.
    speaker_size = (speakers.value_counts() ** 2).sum() / row_count
    target_iccs = _compute_intraclass_correlations(target_ranks, speakers)
    design_effects = 1 + (speaker_size - 1) * target_iccs * np.median(np.hstack(column_iccs))
    variances = untied_ranks.var(ddof=1) * (target_ranks**2).sum(axis=0) * design_effects
    z_score = norm.isf(SIGNIFICANCE_LEVEL / (2 * column_count * targets.shape[1]))
    return np.abs(np.hstack(covariances)) / maxima[:, None], z_score * np.sqrt(variances) / maxima


def _compute_centred_ranks(values: NDArray[np.floating]) -> Matrix:
    return np.asarray(rankdata(values, axis=0) - (len(values) + 1) / 2, float)


def _compute_intraclass_correlations(centred: Matrix, speakers: "pd.Series[str]") -> Matrix:
    """Return, per column, the correlation between two different rows of one speaker."""
    sizes = speakers.value_counts()
    pair_count = max(1, (sizes * (sizes - 1)).sum())
    speaker_sums = pd.DataFrame(centred).groupby(speakers.to_numpy()).sum().to_numpy()
    squares = (centred**2).sum(axis=0)
    covariances = ((speaker_sums**2).sum(axis=0) - squares) / pair_count
    return np.asarray(np.clip(covariances * len(centred) / np.maximum(squares, 1), 0, 1))
