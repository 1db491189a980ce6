"""The Django app: what a study holds, and everything that people can do with it."""
