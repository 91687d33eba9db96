"""One reader for each format of record file."""
