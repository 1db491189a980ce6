"""Reader studies: rounds that draw on cohorts and runs, and their results against the truth."""
