"""Rebuilds the models that ship in `analysis/borders/models/`. Not part of the installed package."""
