"""What `runroll serve` and its client say to each other."""
