"""Relative color histogram analysis."""
