"""Starry milia-like cysts by template matching (paper 4; see docs/methods.md)."""
