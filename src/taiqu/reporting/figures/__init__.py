"""Figures, as Plotly JSON. Each is None where the results lack its data."""
