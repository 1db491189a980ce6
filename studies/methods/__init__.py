"""The built-in methods, each with its report."""
