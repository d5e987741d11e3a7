"""A sheet as a table: its columns by meaning, and its rows with ids, stamps and numbers read."""
