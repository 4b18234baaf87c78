"""A saved scikit-learn estimator with an invalid index is refused before it predicts."""

import json

import numpy as np
import pytest
import skops.io
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier

from elm_core.families import Estimator
from features.errors import InputError
from sweeps.model import load_model
from tests.sweeps.model.saving import member, of_table, save, toy_table

TABLE = toy_table(4)
# Each estimator, and the function that finds its indexed structure once it is fitted.
ESTIMATORS = {
    "forest": (RandomForestClassifier(2), lambda fitted: fitted.estimators_[1].tree_),
    "boosting": (
        GradientBoostingClassifier(n_estimators=1),
        lambda fitted: fitted.estimators_[0, 3].tree_,
    ),
    "pipeline": (
        make_pipeline(PolynomialFeatures(), DecisionTreeClassifier()),
        lambda fitted: fitted[-1].tree_,
    ),
    "histogram": (
        HistGradientBoostingClassifier(max_iter=1),
        lambda fitted: fitted._predictors[0][2],
    ),
    "kd_tree": (KNeighborsClassifier(algorithm="kd_tree"), lambda fitted: fitted._tree),
    "ball_tree": (KNeighborsClassifier(algorithm="ball_tree"), lambda fitted: fitted._tree),
}


def damage_estimator(directory, damage):
    with np.load(directory / "arrays.npz") as archive:
        arrays = dict(archive)
    (name,) = [name for name in arrays if name.endswith("/skops")]
    data = arrays[name].tobytes()
    estimator = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    damage(estimator)
    arrays[name] = np.frombuffer(skops.io.dumps(estimator), np.uint8)
    np.savez(directory / "arrays.npz", **arrays)
    header = json.loads((directory / "model.json").read_text())
    header["sizes"]["arrays.npz"] = (directory / "arrays.npz").stat().st_size
    (directory / "model.json").write_text(json.dumps(header))


def set_first_index(tree, field, value):
    state = tree.__getstate__()
    if isinstance(state, dict):
        state["nodes"][field][0] = value
    elif field == "sample":
        state[1][0] = value
    else:
        state[2][field][-1] = value


@pytest.mark.parametrize(
    ("name", "field", "value", "message"),
    [
        ("forest", "left_child", 0, r"Tree is damaged \(child index 0 "),
        ("forest", "right_child", 10**9, "child index 1000000000"),
        ("boosting", "feature", -3, "feature index -3"),
        ("pipeline", "feature", 15, "feature index 15"),
        ("histogram", "right", 0, r"TreePredictor is damaged \(child index 0 "),
        ("histogram", "feature_idx", 4, "feature index 4"),
        ("histogram", "is_categorical", 1, "bitset index 0"),
        ("kd_tree", "sample", 240, "KDTree is damaged.*not a permutation of 240 rows"),
        ("kd_tree", "idx_end", 241, "end index 241"),
        ("ball_tree", "is_leaf", 0, r"BallTree is damaged \(child index"),
    ],
)
def test_invalid_node_index_is_refused(tmp_path, name, field, value, message):
    estimator, get_tree = ESTIMATORS[name]
    members = {"train": [member(of_table(TABLE), name, Estimator(name, estimator))]}
    assert len(save(tmp_path / "m", members).predict_features(TABLE)) == len(TABLE)
    damage_estimator(tmp_path / "m", lambda fitted: set_first_index(get_tree(fitted), field, value))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "m").predict_features(TABLE)


def test_invalid_support_vector_index_is_refused(tmp_path):
    save(tmp_path / "m", {"train": [member(of_table(TABLE), "svm", C=1.0)]})
    damage_estimator(tmp_path / "m", lambda machine: machine.support_.put(0, 240))
    with pytest.raises(InputError, match="support vector index 240"):
        load_model(tmp_path / "m").predict_features(TABLE)
