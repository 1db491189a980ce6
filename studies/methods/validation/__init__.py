"""A trained model's scores for another cohort, at its frozen threshold."""
