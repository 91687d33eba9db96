"""Redaction, and the wording of times and durations. Imports nothing else of ours."""
