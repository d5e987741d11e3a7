"""Weather and totals against what is physically possible."""
