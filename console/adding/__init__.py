"""`runroll add`: working out a job's table from its files, and putting it in the config."""
