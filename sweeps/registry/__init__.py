"""Reaching MLflow: its address, its database, and the models registered there."""
