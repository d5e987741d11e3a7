"""From plain rows to checked arrays: gridding, cleaning and detectors."""

from taiqu.quality.frames import area_from_frames, areas_from_frames

__all__ = ["area_from_frames", "areas_from_frames"]
