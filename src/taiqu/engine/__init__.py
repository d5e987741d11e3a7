"""Runs the steps of any job over a fleet. It knows no job by name."""
