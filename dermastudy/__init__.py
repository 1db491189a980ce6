"""Settings, root URLs and the `dermastudy` command."""

__version__ = "0.1.0"
