"""Why an area loses energy, and which meter to inspect."""
