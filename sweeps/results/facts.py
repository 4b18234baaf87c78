"""What a sweep records about a corpus, so that its results can be read without the audio."""

from dataclasses import dataclass, field
from typing import Any

from elm_core.arrays import Ints
from elm_core.targets import Target


@dataclass(eq=False, kw_only=True)
class CorpusFacts:
    """`target`, `files`, `speakers`, `folds` and `columns` cover the tested utterances. Speakers
    and folds are indices into their names. Where speakers are unknown, each utterance is its
    own."""

    name: str
    kind: str
    synthetic: bool
    speaker_dependent: bool
    speakers_known: bool = True
    normalisation: str
    normalisation_reason: str
    metric: str
    fingerprint: str
    notes: list[str]
    skipped: list[str]
    target: Target
    speaker_names: list[str]
    fold_names: list[str]
    files: list[str]
    speakers: Ints
    folds: Ints
    n_train: float
    """The mean size of a fold's training part."""
    columns: dict[str, list[object]] = field(default_factory=dict)
    """The corpus's further columns, with `start` and `end` if utterances are cut from files."""
    digests: list[str] = field(default_factory=list)
    """A hash of each utterance's audio or vector. Format 1 has none."""
    folds_text: str = ""
    """The folds in words, such as "leave-one-speaker-out cross-validation (10 folds)"."""
    blocks_text: str = ""
    """A sentence on how often the label-free stages were fitted."""
    ensemble: int = 1
    encoder_precisions: dict[str, str] = field(default_factory=dict)
    """The floating-point type in which each pretrained encoder ran."""
    adaptive: tuple[str, ...] = ()
    """The models whose configurations a search chose by their scores."""
    analyses: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The `points` and `notes` of each analysis that the spec asked for."""
    saved: str = ""
    """A sentence on what was saved, if that is not simply the winner."""

    def compute_chance(self, metric: str) -> float | None:
        return self.target.chance(metric, self.folds)

    @property
    def evaluation(self) -> str:
        kind = "speaker-dependent" if self.speaker_dependent else "speaker-independent"
        kind = kind if self.speakers_known else "speaker independence unknown"
        return f"{kind}, synthetic speech" if self.synthetic else kind
