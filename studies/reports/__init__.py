"""What runs, rounds and studies look like as tables and figures, on pages and in the manuscript download."""
