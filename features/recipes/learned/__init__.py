"""Representations that are trained inside each fold: the systems of Guo et al. 2018.

This module holds only their names and settings, so importing it needs no torch.
"""

from pydantic import BaseModel, ConfigDict, Field

LEARNED_FEATURES = (
    "is09-segments",
    "bottleneck",
    "dnn",
    "cnn",
    "cnn+bottleneck",
    "cnn-blstm",
    "cnn+bottleneck-blstm",
)


class Schedule(BaseModel):
    """How one network is trained: AdamW, with a rate that warms up and then falls to zero."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    epochs: int = Field(default=10, ge=1)
    draws: int = Field(default=16384, ge=2, description="Examples drawn afresh for each epoch")
    batch: int = Field(default=256, ge=2)
    learning_rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)


class CnnSchedule(Schedule):
    epochs: int = Field(default=8, ge=1)
    batch: int = Field(default=64, ge=2)
    learning_rate: float = Field(default=5e-4, gt=0)
    masked_bins: int = Field(default=20, ge=0, le=128, description="Widest band hidden in training")
    level_noise: float = Field(
        default=0.15, ge=0, description="Random shift of level, in deviations"
    )


class BottleneckSchedule(Schedule):
    epochs: int = Field(default=15, ge=1)
    rbm_epochs: int = Field(default=5, ge=0, description="Pre-training of each layer")
    input_dropout: float = Field(default=0.2, ge=0, lt=1)


class BlstmSchedule(Schedule):
    epochs: int = Field(default=6, ge=1)
    draws: int = Field(default=512, ge=2, description="Utterances drawn afresh for each epoch")
    batch: int = Field(default=16, ge=2)
    stride: int = Field(default=4, ge=1, description="Read every so-manyth segment")


class Training(BaseModel):
    """The spec's `training:` key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    validation: float = Field(
        default=0.0,
        ge=0,
        le=0.5,
        description="Share of training utterances set aside to stop early",
    )
    patience: int = Field(default=3, ge=1)
    cnn: CnnSchedule = CnnSchedule()
    bottleneck: BottleneckSchedule = BottleneckSchedule()
    dnn: Schedule = Schedule()
    blstm: BlstmSchedule = BlstmSchedule()
