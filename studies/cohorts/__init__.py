"""Freezing images with their classes and splits, and describing them."""
