"""Measures every figure of docs/figures.md: `python -m benchmarks [NAME…]`."""
