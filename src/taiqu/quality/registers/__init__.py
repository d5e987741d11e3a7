"""Cumulative readings: their faults, the energy of each day, and power between them."""
