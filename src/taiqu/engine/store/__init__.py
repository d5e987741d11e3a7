"""The fleet's plain tables on disk."""
