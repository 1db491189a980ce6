"""A study's images: their identities, details, files, borders and duplicates."""
