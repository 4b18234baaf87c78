"""Fitting a sweep's winners on the whole corpus, and saving them as one model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from elm_core.arrays import Floats, Ints
from elm_core.families import Family, Fitted, NotSavable
from elm_core.folds import merge_groups
from elm_core.targets import PredictionError, Rescaling, Target
from features.files import content_key
from features.normalise import Scaler, by_speaker
from features.representation import Saved, front_end
from sweeps.model import calibration, unusual
from sweeps.model.description import describe
from sweeps.model.files import ARRAYS, DEFAULT, FORMAT, HEADER, SPEAKER, Header, prefixed, replacing
from sweeps.model.inputs import table_columns
from sweeps.model.mlflow_files import write_mlflow_files
from sweeps.model.pieces import ClipLengths
from sweeps.model.scoring import member_input, probe_input
from sweeps.spec.config import Config

# Where the sweep has no held-out scores of the training rows, so many refits provide them.
CROSS_FIT_FOLDS = 3


class Member(NamedTuple):
    """One configuration, with the prior exponent or the rescaling that its inner loops chose."""

    config: Config
    saved: Saved
    family: Family
    prior_exponents: tuple[float, ...] = ()
    rescaling: Rescaling | None = None

    def fit(self, X: Floats, target: Target, seed: int) -> Fitted:
        target = replace(target, prior_exponents=self.prior_exponents)
        return self.family.fit(X, target, self.config.params, seed)

    def rescale(self, scores: Floats) -> Floats:
        return self.rescaling.apply(scores) if self.rescaling else scores


@dataclass(frozen=True)
class Variant:
    """The winner under one scaling: one configuration, or several whose scores are averaged.

    `expected` holds its nested metrics. `held_out` is some rows' indices and the mean of the
    members' rescaled held-out scores for them.
    """

    members: Sequence[Member]
    expected: Mapping[str, float] | None = None
    held_out: tuple[Ints, Floats] | None = None


def cross_fit(
    members: Sequence[Member], variant: str, target: Target, speakers: NDArray[np.str_], seed: int
) -> tuple[Ints, Floats] | None:
    """Return `Variant.held_out` from refits that each hold out some of the training speakers.

    Return None where the features were learned from these rows' labels, or a refit fails.
    """
    if any(member.saved.is_scaled for member in members):
        return None
    folds = merge_groups(calibration.speaker_groups(speakers), CROSS_FIT_FOLDS)
    scores = np.zeros((len(folds), len(target.names)))
    for member, fold in product(members, np.unique(folds)):
        raw, train = member.saved.raw, folds != fold
        X = by_speaker(raw, speakers) if variant == SPEAKER else Scaler.fit(raw[train]).apply(raw)
        if member.saved.column_weights is not None:
            X *= member.saved.column_weights
        try:
            fitted = member.fit(X[train], target.take(train), seed)
            scores[~train] += member.rescale(fitted.scores(X[~train])) / len(members)
        except (np.linalg.LinAlgError, PredictionError, ValueError):
            return None
    return np.arange(len(folds)), scores


def save_model(
    folder: Path,
    key: str,
    corpus_name: str,
    target: Target,
    variants: Mapping[str, Variant],
    speakers: ArrayLike,
    digests: ArrayLike,
    seconds: ArrayLike | None,
    seed: int,
    description: Sequence[str],
) -> None:
    """Replace `folder`, which stays as it is if anything fails. It may raise NotSavable.

    `variants` has `train` and may have `speaker`. `speakers` and `seconds` describe each of the
    target's rows, and `digests` identify their recordings and feature vectors. `description` has
    the paragraphs on what the model is and how accurate.
    """
    if variants.keys() - {SPEAKER} != {DEFAULT}:
        raise ValueError(f"A model needs a '{DEFAULT}' variant, and may have a '{SPEAKER}' one.")
    fitter = _Fitter(target, np.asarray(speakers, dtype=str), seed)
    fitted = {name: fitter.variant(name, variants[name]) for name in sorted(variants, reverse=True)}
    header: Header = {
        "key": key,
        "corpus": corpus_name,
        "target": target.state(),
        "clip_seconds": None if seconds is None else ClipLengths.of(seconds),
        "inputs": fitter.inputs,
        "variants": fitted,
    }
    front_ends = [front_end(saved.state, saved.arrays, len(target.names)) for saved in fitter.saved]
    header["description"] = describe(description, header, table_columns(front_ends))
    with replacing(folder) as partial:
        arrays = fitter.arrays | {"training_digests": np.asarray(digests, dtype="S")}
        np.savez(partial / ARRAYS, allow_pickle=False, **arrays)
        sizes = {ARRAYS: (partial / ARRAYS).stat().st_size}
        header = {"format": FORMAT, "id": content_key(header), **header, "sizes": sizes}
        (partial / "README.txt").write_text(header["description"] + "\n", encoding="utf-8")
        write_mlflow_files(partial, header, target, front_ends)
        (partial / HEADER).write_text(json.dumps(header, indent=1))


class _Fitter:
    """Fits variants, and gathers the `inputs` and `arrays` that their headers refer to."""

    def __init__(self, target: Target, speakers: NDArray[np.str_], seed: int) -> None:
        self._target, self._speakers, self._seed = target, speakers, seed
        self.saved: list[Saved] = []
        self.inputs: list[Header] = []
        self.arrays: dict[str, NDArray[Any]] = {
            "speakers": np.unique(speakers, return_inverse=True)[1]
        }

    def variant(self, name: str, variant: Variant) -> Header:
        members = enumerate(variant.members)
        header = {
            "members": [self._member(f"{name}{at}", name, member) for at, member in members],
            "expected": {metric: float(v) for metric, v in (variant.expected or {}).items()},
            "calibration": None,
            "spread": None,
        }
        if variant.held_out is None:
            return header
        rows, scores = variant.held_out
        # A fold whose training rows lack a class gives that class no finite score.
        is_finite = np.isfinite(scores).all(axis=1)
        rows, scores = rows[is_finite], scores[is_finite].astype(np.float64)
        if len(rows) < 2:
            return header
        truth, speakers = self._target.values[rows], self._speakers[rows]
        if self._target.has_probabilities:
            header["calibration"] = {
                "sharpness": calibration.fit_sharpness(scores, truth),
                "error": calibration.held_out_error(scores, truth, speakers),
                "by_speaker": 1 < len(set(speakers)) < len(speakers),
            }
        else:
            header["spread"] = pd.DataFrame(scores).groupby(speakers).std(ddof=0).median().tolist()
        return header

    def _member(self, name: str, variant: str, source: Member) -> Header:
        config, saved = source.config, source.saved
        member: Header = {
            "name": name,
            "family": config.model,
            "config": config.to_dict(),
            "input": self._input(saved),
            "is_scaled": saved.is_scaled,
            "prior_exponents": source.prior_exponents,
            "rescaling": source.rescaling and np.asarray(source.rescaling).tolist(),
        }
        if saved.column_weights is not None:
            self.arrays[f"{name}/column_weights"] = saved.column_weights
        X = member_input(saved.raw, member, variant, self.arrays, self._speakers)
        fitted = source.fit(X, self._target, self._seed)
        own = dict(fitted.arrays())
        # Kernels and auto-encoders keep the training rows. All members scale the same raw rows,
        # so those are stored once, and scaled again on loading.
        member["training_rows"] = [k for k, array in own.items() if np.array_equal(array, X)]
        for key in member["training_rows"]:
            del own[key]
            self.arrays[f"input{member['input']}/raw"] = saved.raw
        self.arrays |= prefixed(f"{name}/fitted/", own)
        try:
            self.arrays[f"{name}/probe"] = fitted.scores(probe_input(X.shape[1]))
        except PredictionError as error:
            raise NotSavable(f"on a row unlike the training rows, {error}") from None
        return member

    def _input(self, saved: Saved) -> int:
        for number, known in enumerate(self.saved):
            if known.state == saved.state:
                return number
        scaler, prefix = Scaler.fit(saved.raw), f"input{len(self.saved)}/"
        self.arrays |= prefixed(prefix, {"mean": scaler.mean, "scale": scaler.scale})
        self.arrays |= prefixed(f"{prefix}front_end/", saved.arrays)
        limits = unusual.fit_limits(saved.raw, self._speakers)
        self.inputs.append({"state": saved.state, "limits": limits})
        self.saved.append(saved)
        return len(self.saved) - 1
