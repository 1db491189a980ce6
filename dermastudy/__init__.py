"""Settings, root URLs and the `dermastudy` command."""

__version__ = "0.2.0.dev0"
