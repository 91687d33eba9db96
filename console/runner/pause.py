"""Asking whether a job is paused, for a wrapper that has no fresh assessment of it."""

import time

from console.model.job import Job
from console.model.notes import Pause, Resume
from console.rules.pauses import pause_in_force
from console.state.database import StateError
from console.state.reader import StateReader


def read_pause(job: Job) -> Pause | None:
    """Return the pause that holds now. Return None if there is none, or if our store can't be read."""
    store = StateReader(job.state_dir)
    try:
        return pause_in_force([*store.notes(job.name, Pause), *store.notes(job.name, Resume)], time.time())
    except StateError:
        return None
