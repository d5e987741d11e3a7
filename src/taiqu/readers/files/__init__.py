"""Kinds of file, told apart by their first bytes, as sheets of cells."""
