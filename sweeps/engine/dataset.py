"""A corpus made ready for a sweep: its target, folds, models and features."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from elm_core.arrays import Floats, Ints, Mask
from elm_core.families import Family
from elm_core.folds import Folds
from elm_core.targets import Target, target_of
from features.corpus import Corpus
from features.errors import InputError
from features.files import content_key
from features.representation import Material, Representation, expand, representation_for
from features.representation.fusion import Weights
from sweeps.engine.recordings import identify_recordings
from sweeps.engine.splits import Splitting, splits_speakers
from sweeps.engine.unknown_speakers import find_known_speakers, is_mostly_known, may_share_speakers
from sweeps.spec.models import ModelSpec
from sweeps.spec.schema import Spec


@dataclass(frozen=True, eq=False)
class Dataset:
    """`rows` come from one corpus, or across corpora from several, laid end to end. The index of
    `rows` gives their positions there, as it does in `all_seconds`, the utterances' lengths."""

    name: str
    corpora: list[Corpus]
    rows: pd.DataFrame
    splitting: Splitting
    spec: Spec
    all_seconds: Floats | None = None

    @property
    def kind(self) -> str:
        return self.corpora[0].kind if len(self.corpora) == 1 else "cross-corpus"

    @property
    def folds(self) -> Folds:
        return self.splitting.folds

    @cached_property
    def ratings(self) -> pd.DataFrame | None:
        tables = [corpus.ratings for corpus in self.corpora if corpus.ratings is not None]
        return pd.concat(tables).iloc[self.rows.index] if tables else None

    @cached_property
    def target(self) -> Target:
        return target_of(self.rows["label"].to_numpy(str), self.ratings)

    @cached_property
    def metric(self) -> str:
        """The one that selects."""
        choices = {name.lower(): name for name, m in self.target.metrics.items() if m.selects}
        asked = (self.spec.metric or self.target.curve_metrics[0]).strip().lower()
        if asked not in choices:
            raise InputError(
                f"metric: {self.name} has {self.target.kind}, which {self.spec.metric!r} cannot "
                f"select by. Give one of {', '.join(choices.values())}."
            )
        return choices[asked]

    @cached_property
    def is_speaker_known(self) -> Mask:
        return find_known_speakers(self.rows)

    @cached_property
    def has_speakers(self) -> bool:
        """Whether the tested rows can be grouped by speaker. Training rows have no effect on it."""
        return is_mostly_known(self.is_speaker_known[self.folds.tested])

    @cached_property
    def speakers(self) -> Ints:
        """A code for each row's speaker. The rows outside `is_speaker_known` share one code."""
        return np.asarray(pd.factorize(self.rows["speaker"])[0])

    @cached_property
    def sampling_units(self) -> NDArray[np.str_]:
        """What intervals and tests resample: each row's speaker, or else its recording."""
        if self.has_speakers:
            return self.rows["speaker"].to_numpy(str)
        return identify_recordings(self.corpora)[self.rows.index]

    def count_speakers(self, mask: Mask | bool = True) -> int:
        """Return the number of known speakers among the rows of `mask`."""
        return len(np.unique(self.speakers[self.is_speaker_known & mask]))

    @cached_property
    def speaker_dependent(self) -> bool:
        """Whether a test speaker also trains, or may do so as an unknown speaker."""
        is_known = self.is_speaker_known
        return self.has_speakers and (
            splits_speakers(self.folds, self.speakers, is_known)
            or may_share_speakers(is_known, self.folds)
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the audio, the speakers and the labels or ratings."""
        columns = [self.rows[key].tolist() for key in ("digest", "speaker", "label")]
        if any(corpus.ratings is not None for corpus in self.corpora):
            columns += [list(self.target.names), self.target.values.tolist()]
        return content_key(*columns)

    @cached_property
    def models(self) -> list[ModelSpec]:
        """The spec's entries that apply here."""
        names = {self.name.casefold(), self.kind}
        return [
            entry if self.target.can_be_balanced else self._unweighted(entry)
            for entry in self.spec.models
            if entry.only is None or names & {name.casefold() for name in entry.only}
        ]

    def _unweighted(self, entry: ModelSpec) -> ModelSpec:
        """A grid that tries both weightings, as a preset may, keeps the one that applies."""
        if set(entry.axis("weighting")) == {"balanced"}:
            raise InputError(
                f"{self.name} has {self.target.kind}, and so no classes to balance. Remove "
                f"`weighting: balanced` from the model {entry.model}."
            )
        return entry.model_copy(update={"weighting": []})

    @cached_property
    def families(self) -> Mapping[str, Family]:
        return {entry.family_name: entry.family for entry in self.models}

    def features_of(self, entry: ModelSpec) -> list[str]:
        names = entry.features or self.spec.features
        values = list(dict.fromkeys(v for name in names for v in expand(name, self.corpora)))
        return values[:1] if entry.family.is_floor else values

    @cached_property
    def material(self) -> Material:
        trains = [self.folds.train(fold) for fold in range(self.folds.count)]
        positions = self.rows.index.to_numpy()
        return Material(self.corpora, positions, trains, self.spec.training, self.spec.seed)

    @cached_property
    def representations(self) -> Mapping[str, Representation]:
        names = dict.fromkeys(name for entry in self.models for name in self.features_of(entry))
        return {name: representation_for(name, self.material) for name in names}

    @cached_property
    def pooled(self) -> Mapping[str, Weights]:
        """The fusions, and the representations that are also parts of them."""
        made_of = {
            name: [(part.name, weight) for part, weight in own.parts]
            for name, own in self.representations.items()
        }
        fused = {part for parts in made_of.values() if parts[1:] for part, _ in parts}
        return {name: parts for name, parts in made_of.items() if parts[0][0] in fused}

    def folds_of(self, features: str) -> Folds:
        return self._outer_only if self.representations[features].learns_labels else self.folds

    @cached_property
    def _outer_only(self) -> Folds:
        return self.folds.outer_only()

    @cached_property
    def folds_key(self) -> str:
        digest = hashlib.sha256(self.folds.outer.astype("<i8").tobytes())
        for members in self.folds.joinable(range(len(self.folds.blocks))):
            blocks = [self.folds.blocks[index] for index in members]
            digest.update(blocks[0].groups.astype("<i8").tobytes())
            digest.update(repr([(b.held, b.informs, b.crossed) for b in blocks]).encode())
        return digest.hexdigest()
