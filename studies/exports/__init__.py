"""Tables, cohort archives and manuscript downloads, all streamed."""
