"""`argmax`: for features that already are a network's class scores."""

from elm_core.arrays import Floats
from elm_core.families.base import Arrays, Fitted, Params
from elm_core.families.refitted import RefittedFamily
from elm_core.targets import Target
from elm_core.validation.cost import CALL, Cost


class Argmax(RefittedFamily):
    name = "argmax"
    version = 1
    targets = ("classes",)
    needs = ("class scores",)

    def fit(self, X: Floats, target: Target, params: Params, seed: int) -> Fitted:
        return self.load({}, target)

    def load(self, arrays: Arrays, target: Target) -> Fitted:
        return Fitted(lambda X: X.astype(float), dict)

    def fit_cost(self, n_rows: int, n_features: int) -> Cost:
        return Cost(20 * CALL, 0)
