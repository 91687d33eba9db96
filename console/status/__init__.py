"""Collecting each job's evidence, and building the board from it."""
