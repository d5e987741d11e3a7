"""What cannot be computed again, in one SQLite file."""
