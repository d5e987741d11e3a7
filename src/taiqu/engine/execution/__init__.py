"""Batches, workers, stored models and the fleet pass."""
