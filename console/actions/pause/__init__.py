"""Pausing a job, and resuming it."""
