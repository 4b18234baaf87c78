"""Corpora, audio, feature extraction and the feature cache."""
