"""The spec: what a sweep covers."""

import re
from numbers import Integral
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from elm_core.families import FAMILIES
from features.corpus.source import CorpusSource
from features.recipes.learned import Training
from sweeps.spec.analyses import Conditions, SpeakerCounts
from sweeps.spec.config import MAX_REPEATS
from sweeps.spec.fields import Listed, Names, Section, Word
from sweeps.spec.models import ModelSpec

MAX_CONFIGURATIONS = 500_000
# Each repeat of each configuration stores a score per utterance and class.
MAX_RESULTS = 5_000_000

FoldKind = Literal["loso", "speaker", "stratified", "column", "files", "cross-corpus"]
_FOLD_KEYS = {
    "loso": [],
    "column": ["column", "train", "dev", "test"],
    "files": ["files"],
    "cross-corpus": ["train", "test", "labels", "speakers"],
}


class FoldFiles(Section):
    """Lists of one fold's utterances."""

    train: str
    test: str
    dev: str | None = None


class FoldSpec(Section):
    """`train`, `dev` and `test` name values of a fold column, or corpora."""

    kind: Annotated[FoldKind, Word] = "loso"
    k: int = Field(default=10, ge=2)
    column: str | None = None
    train: Names | None = None
    dev: str | None = None
    test: str | None = None
    files: Annotated[list[FoldFiles], Listed, Field(min_length=1)] | str | None = None
    labels: dict[str, str] | None = None
    speakers: Annotated[Literal["by-name", "distinct"], Word] = "by-name"

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"kind": value}
        if isinstance(value, Integral) or hasattr(value, "get_n_splits"):
            fold_count = value if isinstance(value, Integral) else getattr(value, "n_splits", 5)
            raise ValueError(
                f'Give folds={{"kind": "speaker", "k": {fold_count}}} to hold out whole speakers, '
                'or another `kind`, such as "loso" or "stratified"'
            )
        implied = [key for key in ("column", "files") if isinstance(value, dict) and value.get(key)]
        return {"kind": implied[0], **value} if implied else value

    @model_validator(mode="after")
    def _keys_belong_to_the_kind(self) -> Self:
        own = _FOLD_KEYS.get(self.kind, ["k"])
        if stray := sorted(self.model_dump(exclude_defaults=True).keys() - {"kind", *own}):
            raise ValueError(f"{self.kind} folds have no `{stray[0]}`; remove it or set `kind`")
        if self.kind == "loso" and "kind" not in self.model_fields_set and self.model_fields_set:
            raise ValueError("set `kind`: loso, speaker, stratified, column, files or cross-corpus")
        if self.kind in ("column", "files") and not (self.column or self.files):
            raise ValueError("name the fold column or lists, as in `folds: {column: fold}`")
        if (self.train or self.dev) and not self.test:
            raise ValueError("`train` and `dev` need `test`")
        return self

    @property
    def is_official(self) -> bool:
        """Whether others publish scores on the same split, so that ours must be comparable."""
        return self.kind == "files" or (self.kind == "column" and bool(self.train or self.dev))

    @property
    def needs_speakers(self) -> bool:
        return self.kind in ("loso", "speaker")

    def describe(self) -> str:
        return {
            "loso": "leave-one-speaker-out",
            "speaker": f"{self.k}-fold by speaker",
            "stratified": f"stratified {self.k}-fold",
            "column": f"folds from the column {self.column}",
            "files": "folds from lists",
            "cross-corpus": "cross-corpus" if self.test else "leave-one-corpus-out",
        }[self.kind]


class Search(Section):
    """`budget` draws for each entry of `models` that has hidden layers."""

    method: Annotated[Literal["random", "optuna"], Word]
    budget: int = Field(ge=1, le=100_000)


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    part = r"(\d{1,9}(?:\.\d*)?) *(h|m|s)(?:ours?|in|inutes?|ec|econds?)? *"
    if not re.fullmatch(f"({part})+", text := value.strip().lower()):
        raise ValueError("Give a time with its unit, such as 90s, 10m or 1h30m")
    return sum(float(n) * {"h": 3600, "m": 60, "s": 1}[unit] for n, unit in re.findall(part, text))


def _blocks(value: Any) -> Any:
    if (word := str(value).strip().lower()) in ("auto", "each"):
        return word
    if not word.isdecimal() or int(word) < 3:
        raise ValueError("Give auto, each or a number from 3")
    return int(word)


def _parse_prior_correction(value: Any) -> Any:
    if (word := str(value).strip().lower()) in ("auto", "none"):
        return word
    if not re.fullmatch(r"\d*\.?\d+", word) or float(word) > 1:
        raise ValueError("Give auto, none or an exponent from 0 to 1")
    return float(word)


PriorCorrection = Annotated[
    float | Literal["auto", "none"], BeforeValidator(_parse_prior_correction)
]


class Spec(Section):
    name: str = Field("sweep", min_length=1, max_length=100)
    corpora: dict[str, CorpusSource] = {}
    corpus_defaults: dict[Annotated[str, Word], dict[str, Any]] = {}
    features: Names = ["openear"]
    normalisation: Annotated[Literal["auto", "speaker", "train", "corpus"], Word] = "auto"
    folds: FoldSpec = FoldSpec()
    speaker_blocks: Annotated[int | Literal["auto", "each"], BeforeValidator(_blocks)] = "auto"
    repeats: int = Field(3, ge=1, le=MAX_REPEATS)
    seed: int = Field(0, ge=0, lt=4_000_000)
    metric: str | None = None
    prior_correction: PriorCorrection = "auto"
    models: Annotated[list[ModelSpec], Listed, Field(min_length=1)]
    ensemble: int = Field(1, ge=1, le=100)
    search: Search | None = None
    time: Annotated[Annotated[float, Field(gt=0)] | None, BeforeValidator(_seconds)] = None
    training: Training = Training()
    group_by: Annotated[list[Annotated[str, Word]], Listed] = []
    learning_curve: SpeakerCounts = False
    robustness: Conditions = []
    importance: bool = False
    save_models: bool = True
    paper: Literal["gluege2017", "guo2018"] | None = None

    @field_validator("corpora", mode="before")
    @classmethod
    def _paths_alone(cls, corpora: Any) -> Any:
        if not isinstance(corpora, dict):
            return corpora
        return {name: {"path": v} if isinstance(v, str) else v for name, v in corpora.items()}

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.time and self.search:
            raise ValueError("`time` races a grid; remove `search`, or lower its `budget` instead")
        if self.normalisation == "corpus" and self.folds.kind != "cross-corpus":
            raise ValueError(
                "`normalisation: corpus` needs cross-corpus folds. Within one corpus it would tie "
                "held-out rows to training rows"
            )
        # Different estimators of one class, such as two pipelines, must not share their results.
        taken: dict[str, object] = {}
        for entry in self.models:
            identity, name, count = (
                (entry.model, entry.steps, id(entry.source)),
                entry.family_name,
                1,
            )
            while taken.setdefault(entry.family_name, identity) != identity:
                count += 1
                entry.name = f"{name}-{count}"
        return self

    def repeats_of(self, entry: ModelSpec) -> int:
        """A model without chance in it is fitted once. So is an estimator, unless its entry
        asks."""
        if entry.family.is_random:
            return entry.repeats or self.repeats
        return (entry.repeats or 1) if entry.model not in FAMILIES else 1

    def is_searched(self, entry: ModelSpec) -> bool:
        return self.search is not None and bool(entry.shapes())
