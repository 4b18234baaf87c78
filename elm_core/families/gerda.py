"""`gerda`: generalised discriminant analysis, after Stuhlsatz et al. (2011).

A network maps the features to n_classes - 1 dimensions and is trained to maximise Fisher's
criterion there. An utterance then goes to the class whose mean is nearest in Mahalanobis distance.
"""

import numpy as np

from elm_core.arrays import Floats
from elm_core.families.base import Arrays, Fitted, Params
from elm_core.families.majority import Majority
from elm_core.families.refitted import RefittedFamily
from elm_core.targets import Target
from elm_core.validation.cost import Cost


class GerDA(RefittedFamily):
    name = "gerda"
    version = 1
    is_random = True
    targets = ("classes",)
    needs = ("torch",)

    def fit(self, X: Floats, target: Target, params: Params, seed: int) -> Fitted:
        from elm_core.families.gerda_network import train

        if len(np.unique(target.values)) < 2:
            return Majority().fit(X, target, params, seed)
        return self.load(train(X, target.values, seed), target)

    def load(self, arrays: Arrays, target: Target) -> Fitted:
        def scores(X: Floats) -> Floats:
            """Minus the distance to each class's mean."""
            rows = (np.asarray(X, np.float32) - arrays["mean"]) @ arrays["axes"]
            for depth in range(2):
                rows = np.tanh(rows @ arrays[f"weights{depth}"] + arrays[f"biases{depth}"])
            offsets = (rows @ arrays["weights2"])[:, None, :] - arrays["centres"]
            found = np.full((len(X), len(target.names)), -np.inf)
            squares = (offsets @ arrays["precision"] * offsets).sum(axis=-1)
            found[:, arrays["classes"]] = -np.sqrt(np.maximum(squares, 0))
            return found

        return Fitted(scores, lambda: arrays)

    def fit_cost(self, n_rows: int, n_features: int) -> Cost:
        return Cost(5e10 + 1e4 * n_rows * n_features, 500e6 + 12 * n_rows * n_features)
