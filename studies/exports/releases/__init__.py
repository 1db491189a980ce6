"""A cohort as a data set to publish: what may go in, its table, and its zip."""
