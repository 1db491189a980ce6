"""Relative color histogram analysis (paper 1; see docs/methods.md)."""
