"""Recognised corpus folders."""
