"""Automatic lesion borders: the segmenters, the features of a border, and the selector."""
