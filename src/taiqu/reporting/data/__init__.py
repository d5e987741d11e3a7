"""Stored results, read and arranged for the page and the workbook."""
