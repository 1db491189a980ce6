"""Relative color histogram analysis (see docs/methods.md)."""
