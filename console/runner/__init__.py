"""Running one attempt at a job's work, and recording it."""
