"""Running steps over a fleet: the store, batches, workers and the results folder."""
