"""Ending a live run."""
