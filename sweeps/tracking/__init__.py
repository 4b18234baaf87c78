"""Mirroring a sweep in MLflow. The driver needs only `Tracker`, which never imports MLflow."""

from sweeps.tracking.tracker import Tracker

__all__ = ["Tracker"]
