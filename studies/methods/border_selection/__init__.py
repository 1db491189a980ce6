"""Choosing among candidate borders."""
