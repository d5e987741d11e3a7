"""`report.xlsx`, and result tables as CSV or Excel files."""
