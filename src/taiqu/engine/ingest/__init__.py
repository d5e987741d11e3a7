"""From the caller's inputs to the store."""
