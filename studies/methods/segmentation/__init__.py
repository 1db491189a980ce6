"""How well borders overlap the cohort's."""
