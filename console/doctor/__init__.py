"""Checks for faults in a job's setup that have not fired yet."""
