"""A regularized classifier on a lesion's measurements, and on what else is known of it."""
