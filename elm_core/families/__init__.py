"""The families of models. A new one is a file here and an entry in `FAMILIES`."""

from elm_core.families import argmax, elm, elm_ae, gerda, kelm, majority, ridge, svm
from elm_core.families.base import Axis, Family, Fitted, Job, NotSavable
from elm_core.families.estimator import Estimator

__all__ = ["FAMILIES", "Axis", "Estimator", "Family", "Fitted", "Job", "NotSavable", "family_for"]

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        elm.ELM(),
        elm_ae.ELMAutoEncoder(),
        kelm.KernelELM(),
        ridge.Ridge(),
        svm.SVM(),
        gerda.GerDA(),
        majority.Majority(),
        argmax.Argmax(),
    )
}


def family_for(name: str) -> Family:
    """Any other name is a scikit-learn estimator's. It can be loaded, but is never imported."""
    return FAMILIES.get(name) or Estimator(name)
