"""The backend for one other host, which is a client of `runroll serve` there."""
