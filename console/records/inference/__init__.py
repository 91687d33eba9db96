"""Working out what fields and words mean, from their names and their values, with no help from the config."""
