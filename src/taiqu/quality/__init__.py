"""From plain rows to checked arrays: gridding, cleaning and detectors."""
