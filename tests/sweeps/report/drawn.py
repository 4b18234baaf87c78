"""Results that are drawn at random, with a chosen skill, and written to a real store."""

import numpy as np

from elm_core.targets import Classes
from sweeps.results import CorpusResults, Sweep
from sweeps.results.ledger import Ledger, Source
from sweeps.results.store import FINISHED, Contents, Shard, Store
from sweeps.spec.config import Config
from sweeps.spec.schema import Spec

HOSTILE = ["<b>", "=1+1", "a_b&c", r"$\x{%#~^", "[Ärger]--*"]
NAME = "<i>my corpus"
SPEAKERS = np.repeat(np.arange(10), 20 + np.arange(10))
LABELS = np.arange(len(SPEAKERS)) % 7 % 5


def hidden(model, C, *widths, features="openear"):
    return Config(features, model, {"activation": "tanh", "C": C, "widths": widths})


ELMS = [hidden("elm", C, n) for C in (0.1, 10.0) for n in (50, 100, 400)]
SVM, MAJORITY = Config("openear", "svm", {"C": 1.0, "degree": 1}), Config("openear", "majority")
# Each configuration's share of right answers, and its inner score. The inner loops prefer the
# first ELM, although the last is best on the test folds.
SKILLS = dict.fromkeys(ELMS, (0.5, 0.5)) | {
    ELMS[0]: (0.7, 0.9),
    ELMS[-1]: (0.95, 0.6),
    SVM: (0.6, 0.6),
    MAJORITY: (0, 0.2),
}


def stored(out, skills=SKILLS, classes=HOSTILE, labels=LABELS, seed=0, **changes):
    """A wrong answer is always the first class."""
    random, store, target = np.random.default_rng(seed), Store(out), Classes(classes, labels)
    store.create()
    facts = {
        "name": NAME,
        "kind": "manifest",
        "synthetic": False,
        "speaker_dependent": False,
        "normalisation": "speaker",
        "normalisation_reason": "as asked",
        "metric": "ua_pooled",
        "fingerprint": "f00dcafe",
        "notes": ["<script>alert(1)</script>"],
        "skipped": [],
        "target": target,
        "speaker_names": [f"@{speaker}" for speaker in range(10)],
        "fold_names": list("abcdefghij"),
        "files": [f"wav/u{row:03}.wav" for row in range(len(labels))],
        "speakers": SPEAKERS,
        "folds": SPEAKERS,
        "n_train": 220.0,
        "folds_text": "ten folds",
        "blocks_text": "There were blocks.",
    } | changes
    k, n_folds, rows = len(classes), len(facts["fold_names"]), np.arange(len(labels))
    places = dict.fromkeys((config.features, config.model) for config in skills)
    sources = {place: Source(f"{seed}-{at}", 1) for at, place in enumerate(places)}
    repeats = {config: 3 if config.widths else 1 for config in skills}
    for config, (skill, inner) in skills.items():
        n = repeats[config]
        predictions = np.where(random.random((1, n, len(labels))) < skill, labels, 0)
        scores = np.eye(k, dtype=np.float16)[predictions]
        tallies = np.tile([k, *[1] * 2 * k, *[inner] * k], (1, n, 1, n_folds, 1))
        contents = Contents([config.params], list(range(n)), [0])
        shard = Shard(contents, rows, 0 * rows, scores, tallies, [""])
        store.write(sources[config.features, config.model].key, shard)
    ledger = Ledger(store, sources, target, facts["folds"], facts["metric"])
    ledger.want(repeats)
    return CorpusResults(**facts, ledger=ledger)


def predicted(corpus, config):
    return corpus.held_out(config).argmax(axis=-1)


def sweep_of(out, *corpora, **settings):
    return Sweep(out, Spec(models=[{"model": "elm"}], **settings), list(corpora), {"numpy": "9.9"})


def folder_of(out, *corpora, record=FINISHED):
    """A folder that `load_results` opens."""
    (out / "store" / record).write_text(sweep_of(out, *corpora).manifest())
    return out
