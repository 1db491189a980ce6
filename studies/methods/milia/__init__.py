"""Starry milia-like cysts."""
