"""Starry milia-like cysts by template matching (see docs/methods.md)."""
