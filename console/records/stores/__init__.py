"""One store for each format of records."""
