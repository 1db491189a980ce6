"""Finding images that show one lesion: re-saved, recolored, cropped, rotated or photographed again."""
