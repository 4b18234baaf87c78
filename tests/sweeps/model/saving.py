"""Saving small models without a sweep."""

import numpy as np
import pandas as pd

from elm_core.families import family_for
from elm_core.targets import Classes
from features.cache import raw_features
from features.recipes import recipe_for, recipe_state
from features.representation import Saved
from sweeps.model import load_model
from sweeps.model.fitting import Member, Variant, save_model
from sweeps.spec.config import Config

LABELS = ["<b>", "=1+1", "a_b&c", "label"]
SPEAKERS, CLASSES = np.repeat(range(5), 48).astype(str), np.tile(range(4), 60)
TARGET = Classes(LABELS, CLASSES)


def toy_table(n_features=20):
    """Four classes that lie apart, for five speakers who each shift them."""
    random = np.random.default_rng(0)
    X = 3 * np.eye(4, n_features)[CLASSES]
    X += random.normal(0, 0.3, (5, n_features))[SPEAKERS.astype(int)]
    X = (50 + X + random.normal(0, 0.3, X.shape)).astype(np.float32)
    return pd.DataFrame(X).add_prefix("x")


def of_table(table, column_weights=None):
    X = table.to_numpy(np.float32)
    return Saved({"columns": list(table)}, X, column_weights=column_weights)


def of_recipe(corpus, name):
    state = {"recipe": recipe_state(recipe_for(name))}
    return Saved(state, raw_features(corpus, name))


def member(saved, model="ridge", family=None, **params):
    params = params or ({"C": 0.01} if model == "ridge" else {})
    return Member(Config("features", model, params), saved, family or family_for(model))


def save(folder, members, target=TARGET, speakers=SPEAKERS, seconds=None, key="key", **further):
    """`members` serve in both variants, unless they are given for each."""
    named = members if isinstance(members, dict) else dict.fromkeys(("train", "speaker"), members)
    variants = {name: Variant(own, {"ua_pooled": 0.5}, **further) for name, own in named.items()}
    save_model(folder, key, "toy", target, variants, speakers, [], seconds, 3, ["A toy."])
    return load_model(folder)


def scores(table):
    return table.filter(regex="^score_").to_numpy()
