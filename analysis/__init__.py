"""Image analysis and statistics: arrays in, arrays out. Nothing here knows of Django or of studies."""
