"""Models that are trained on a whole cohort, kept, carried elsewhere, and used on new images."""
