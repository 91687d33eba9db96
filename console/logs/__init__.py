"""Finding, reading and writing jobs' output."""
