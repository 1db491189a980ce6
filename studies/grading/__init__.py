"""Rounds in which people draw, grade and mark, and what they agree on."""
