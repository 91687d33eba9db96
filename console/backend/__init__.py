"""Everything that the command line and the console ask of a host."""
