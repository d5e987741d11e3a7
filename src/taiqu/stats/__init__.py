"""Statistics that the jobs share: ridge regression, robust scale, bands and association."""
