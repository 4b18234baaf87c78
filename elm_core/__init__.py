"""Extreme Learning Machines and their exact cross-validation shortcuts."""
