"""Background work as database rows: what a pipeline is, and every change of a batch's or a job's state."""
