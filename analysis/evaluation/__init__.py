"""Splits, scores and statistics shared by the methods."""
