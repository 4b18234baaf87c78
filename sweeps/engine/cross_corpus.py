"""Joining corpora, to train on some and test on another, or on each in turn."""

from pathlib import Path

import numpy as np
import pandas as pd

from elm_core.folds import Split
from features.corpus import Corpus
from features.errors import InputError, counted, some
from features.layouts.registry import LAYOUTS
from sweeps.engine.recordings import identify_recordings
from sweeps.engine.splits import Splitting, each_in_turn, of_splits
from sweeps.spec.schema import FoldSpec, Spec


def join_corpora(
    corpora: dict[str, Corpus], spec: Spec
) -> tuple[str, list[Corpus], pd.DataFrame, Splitting]:
    """A name, the corpora in use, their rows under common labels and speakers, and the folds."""
    asked = spec.folds
    trained = asked.train or [name for name in corpora if name != asked.test]
    names = [*dict.fromkeys(trained), *([asked.test] if asked.test else [])]
    if not set(names) <= set(corpora) or len(set(names)) < max(len(names), 2):
        raise InputError(
            "Cross-corpus folds need `folds.test` to name one corpus, and at least one other to "
            f"train on. The corpora are: {', '.join(corpora)}."
        )
    used = [corpora[name] for name in names]
    kinds = {(*c.table_columns, *(() if c.ratings is None else c.ratings)) for c in used}
    if len(kinds) > 1:
        raise InputError(
            f"{', '.join(names)}: give all as audio, or all as tables with the same columns, and "
            "all with the same `targets`."
        )
    rows = pd.concat([corpus.rows.assign(corpus=corpus.name) for corpus in used], ignore_index=True)
    casts, notes = _casts(used, spec)
    cast = rows["corpus"].map(casts) + "/"
    people = (cast + rows["speaker"]).groupby(cast + _plain(rows["speaker"])).transform("first")
    rows["speaker"] = people.where(rows["speaker"] != "", "")
    rows = _with_common_labels(rows, asked, notes)
    for name in [asked.test] if asked.test else names:
        _check_sides(rows[rows["corpus"] != name], rows[rows["corpus"] == name])
    recordings = identify_recordings(used)[rows.index]
    outer = pd.Categorical(rows["corpus"], names).codes.astype(np.intp)
    sized = [f"{n} ({counted(int((rows['corpus'] == n).sum()), 'utterance')})" for n in names]
    if asked.test:
        *sources, last = names
        is_test, name = outer == len(sources), f"{'+'.join(sources)}-to-{last}"
        text = f"a cross-corpus test on {sized[-1]}, after training on {', '.join(sized[:-1])}"
        splitting = of_splits(rows, recordings, [Split(~is_test, is_test)], [last], text, spec)
    else:
        name, text = "+".join(names), f"leave-one-corpus-out cross-validation ({len(names)} folds)"
        notes.append(f"Each is left out in turn: {', '.join(sized)}.")
        splitting = each_in_turn(rows, recordings, outer, names, text, spec)
    splitting.notes.extend(notes)
    return name, used, rows, splitting


def _casts(corpora: list[Corpus], spec: Spec) -> tuple[dict[str, str], list[str]]:
    """For each corpus, the first one that has the same people in it.

    Parts of one corpus do, such as RAVDESS's speech and song. Two different published corpora do
    not. Otherwise only the speakers' names can tell, and a name in both is taken for one person.
    """
    casts: dict[str, str] = {}
    notes = []
    for at, corpus in enumerate(corpora):
        casts[corpus.name] = corpus.name
        for other in corpora[:at]:
            origins = [_origin(each, spec) for each in (corpus, other)]
            own = corpus.rows["speaker"]
            common = sorted(set(own[_plain(own).isin(_plain(other.rows["speaker"]))]) - {""})
            is_in_doubt = origins[0] != origins[1] and any(isinstance(o, Path) for o in origins)
            if is_in_doubt and common and spec.folds.speakers == "by-name":
                notes.append(
                    f"{other.name} and {corpus.name} both have the speakers {some(common)}, "
                    "who are taken to be the same people. If they are not, set "
                    "`folds.speakers: distinct`."
                )
            elif origins[0] != origins[1]:
                continue
            merged = casts[corpus.name], casts[other.name]
            casts = {name: merged[1] if cast == merged[0] else cast for name, cast in casts.items()}
    return casts, notes


def _plain(speakers: "pd.Series[str]") -> "pd.Series[str]":
    """Names without what a spreadsheet or a typist changes: letter case and leading zeros."""
    return speakers.str.casefold().str.replace(r"^0+(?=.)", "", regex=True)


def _origin(corpus: Corpus, spec: Spec) -> str | Path:
    """A published corpus, or else the folder or file that it came from."""
    is_known = corpus.kind in LAYOUTS and corpus.kind != "audformat"
    return corpus.kind if is_known else Path(spec.corpora[corpus.name].path).expanduser().resolve()


def _with_common_labels(rows: pd.DataFrame, spec: FoldSpec, notes: list[str]) -> pd.DataFrame:
    rows = rows.assign(label=rows["label"].str.casefold())
    if spec.labels is None:
        return rows
    common = {label.strip().casefold(): name for label, name in spec.labels.items()}
    if unknown := sorted(set(common) - set(rows["label"])):
        raise InputError(
            f"`folds.labels` names {', '.join(unknown)}, which no corpus has. The labels are: "
            f"{', '.join(sorted(set(rows['label'])))}."
        )
    kept = rows["label"].isin(common)
    if not kept.all():
        left_out = ", ".join(sorted(set(rows["label"][~kept])))
        notes.append(f"`folds.labels` leaves out {(~kept).sum()} utterances: {left_out}.")
    return rows[kept].assign(label=rows["label"][kept].map(common))


def _check_sides(train: pd.DataFrame, test: pd.DataFrame) -> None:
    trained, tested = set(train["label"]), set(test["label"])
    if trained != tested or (len(tested) < 2 and tested != {""}):
        raise InputError(
            "Training and test corpora need the same classes, and at least two. Training has "
            f"{', '.join(sorted(trained))}; the test corpus has {', '.join(sorted(tested))}. Map "
            "the labels to keep in `folds.labels`, as in {anger: anger, angry: anger}."
        )
    if len(copies := test["file"][test["digest"].isin(train["digest"])]):
        raise InputError(
            f"{len(copies)} test recordings, such as {copies.iloc[0]}, are also in a training "
            "corpus, which would leak. Leave them out with `exclude_files`."
        )
