"""`report.html`: views laid out in Python, and the script that shows them."""
