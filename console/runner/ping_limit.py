"""Staying within a monitor's limit on pings. Hosted Healthchecks may drop those past five a minute for one check."""

import time
from contextlib import suppress

from console.model.job import Job
from console.model.notes import Ping
from console.state.database import StateError
from console.state.reader import StateReader

LIMIT = 5
PERIOD = 60.0  # seconds
KEPT_FOR_LATEST = 2  # of those: the start and the result of the latest slot's run


def recent_pings(job: Job) -> list[Ping]:
    """Return the notes on the job's pings that still count towards the limit, oldest first."""
    with suppress(StateError):  # recording the run will say why
        notes = StateReader(job.state_dir).notes(job.name, Ping, LIMIT)
        return [note for note in notes if abs(time.time() - note.at) < PERIOD]
    return []


def has_room(recent: list[Ping], count: int) -> bool:
    """Return whether this many more pings about an older slot would leave room for those about the latest."""
    return len(recent) + count <= LIMIT - KEPT_FOR_LATEST
