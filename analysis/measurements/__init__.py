"""Named measurements of a lesion: its shape, asymmetry, colors, edge and texture, and its photo's quality."""
