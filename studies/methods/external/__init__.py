"""Scores from a model that ran elsewhere."""
