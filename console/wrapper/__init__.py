"""The commands that a scheduler calls, and their drills: `run`, `catchup` and `drill`."""
