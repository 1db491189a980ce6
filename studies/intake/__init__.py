"""Reading the files that clinics send, and recording what is in them. `studies.intake.uploads` is the way in."""
