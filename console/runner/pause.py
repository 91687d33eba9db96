"""Asking whether a job is paused, for a wrapper that has no fresh assessment of it."""

import time
from contextlib import suppress

from console.model.job import Job
from console.model.notes import Pause, Resume
from console.rules.pauses import pause_in_force
from console.state.database import StateError
from console.state.note_copies import read_copies
from console.state.reader import StateReader


def read_pause(job: Job) -> Pause | None:
    """Return the pause that holds now, by our store or by the copy of its pauses. Return None if there is none."""
    store = StateReader(job.state_dir)
    notes = read_copies(job.state_dir, job.name)
    with suppress(StateError):
        notes += [*store.notes(job.name, Pause), *store.notes(job.name, Resume)]
    return pause_in_force(notes, time.time())
