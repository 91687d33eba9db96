"""Putting back what a dead run left behind."""
