"""From an area's energies to the probability of each fault. No wording, tables or engine."""
