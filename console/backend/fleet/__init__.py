"""The backend for several hosts on one board."""
