"""Reading the files that clinics send, and recording what is in them. `studies.services.uploads` is the way in."""
