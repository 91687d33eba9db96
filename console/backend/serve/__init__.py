"""`runroll serve`: this host's backend, on stdin and stdout."""
