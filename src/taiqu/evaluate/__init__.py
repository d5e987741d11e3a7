"""What the back-tests of all jobs share."""
