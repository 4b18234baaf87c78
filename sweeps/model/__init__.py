"""Saved models: fitting them, their files, prediction, and serving through MLflow."""

from features.audio import Clip
from sweeps.model.prediction import Model, SkippedWarning, load_model, open_model
from sweeps.model.speakers import SpeakerWarning
from sweeps.model.training_rows import TrainingDataWarning

__all__ = [
    "Clip",
    "Model",
    "SkippedWarning",
    "SpeakerWarning",
    "TrainingDataWarning",
    "load_model",
    "open_model",
]
