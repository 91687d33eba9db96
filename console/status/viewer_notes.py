"""What a viewer remembers between looks: each schedule that a job was seen with, and what was open."""

import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from console.host.users import is_current_user
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.job import Job
from console.model.memory import Memory
from console.model.notes import Note, Remembered, ScheduleSeen, notes_of
from console.model.scheduler import Problem
from console.schedule.schedule import parse_schedule, schedule_as_text
from console.state.reader import StateReader

NOTE_CLASSES: tuple[type[Note], ...] = (ScheduleSeen, Remembered)
EMPTY_MEMORY = Memory()


def _save(state_dir: str, notes: Sequence[Note]) -> bool:
    """Write the notes. The result is only for `call_as_user`, which needs one to send back."""
    from console.state.writer import StateWriter

    StateWriter(state_dir).add_notes(*notes)
    return True


def save_viewer_notes(config: Config, notes: Sequence[Note]) -> None:
    """Write notes to the viewer's own store. Where a job's user shares that store, write them as that user."""
    sharers = (job for job in config.jobs if job.state_dir == config.state_dir and not (job.discovered or job.problem))
    sharer = next((job.user for job in sharers), None)
    if sharer is None or is_current_user(sharer):
        _save(config.state_dir, notes)
    else:
        from console.host.delegate import call_as_user

        call_as_user(sharer, bool, _save, config.state_dir, notes)


def viewer_notes(config: Config, job: Job) -> tuple[Note, ...]:
    """Return what this viewer remembers of another user's job, for an action that runs as that user."""
    if job.state_dir == config.state_dir:
        return ()
    with suppress(RunrollError):  # the board reports a store that can't be read
        store = StateReader(config.state_dir)
        return tuple(note for kind in NOTE_CLASSES for note in store.notes(job.name, kind))
    return ()


def _sightings_of(config: Config, notes: Sequence[Note], now: float) -> list[ScheduleSeen]:
    """Return the notes of a job's schedules, oldest first, leaving out those about another config's job."""
    schedules = {note for note in notes_of(ScheduleSeen, notes) if note.at <= now + 1}
    paths = {note.config_path for note in schedules}
    others = set()
    if config.path in paths:  # else this config was copied here, and keeps its history
        others = {path for path in paths if _is_another_config(path, config)}
    return sorted((note for note in schedules if note.config_path not in others), key=lambda note: note.at)


def _is_another_config(path: str, config: Config) -> bool:
    """Return whether a path names a config file that is still there, and is not this one."""
    if not path or path == config.path:
        return False
    try:
        return not os.path.samefile(path, config.path or "/")
    except OSError:  # it has been moved here
        return False


def _new_sighting(config: Config, job: Job, known: Sequence[ScheduleSeen], now: float) -> ScheduleSeen | None:
    """Return a note of the job's schedule, or None if the last of the `known` notes has that same schedule."""
    schedule = schedule_as_text(job)
    if known and known[-1].schedule == schedule:
        return None
    at = _edited_at(config, job, known[-1].at, now) if known else now
    return ScheduleSeen(job.name, at, schedule, config.path or "", seen_at=now)


def _edited_at(config: Config, job: Job, after: float, now: float) -> float:
    """Estimate when the job's schedule was edited, at some time between `after` and now.

    That is when its file last changed, else just before a slot that is now due, else now.
    """
    path = config.path or ""
    if job.scheduler and job.scheduler.schedule == job.schedule:
        path = job.scheduler.origin.partition(":")[0]
    with suppress(OSError):
        changed = os.stat(path).st_ctime
        if after < changed <= now:
            return changed
    slot = parse_schedule(job.schedule, job.timezone).latest(now)
    if slot is not None and after < slot - 1 and now - slot <= job.allowance:
        return slot - 1
    return now


class _CachedSightings(Struct, frozen=True):
    """The schedules that a job was seen with, cached until the job's runs note another schedule."""

    seen_by_runs: list[ScheduleSeen]
    schedules_seen: tuple[ScheduleSeen, ...]


class ViewerNotes:
    """A viewer's notes on every job. The store is read when they are first asked for, so only those who ask wait."""

    def __init__(self, config: Config, store: StateReader, now: float, extra: Sequence[Note] = ()) -> None:
        self.problem: Problem | None = None  # set while the store can't be read or written
        self._config = config
        self._store = store
        self._now = now
        self._extra = extra
        self._lock = threading.Lock()
        self._notes: dict[str, list[Note]] | None = None
        self._schedules: dict[str, _CachedSightings] = {}
        self._memories: dict[str, Memory] = {}
        self._unsaved: dict[tuple[str, type[Note]], Note] = {}

    def _notes_by_job(self) -> dict[str, list[Note]]:
        """Return the notes, reading the store on the first call."""
        with self._lock:
            if self._notes is None:
                notes: dict[str, list[Note]] = defaultdict(list)
                for note in (*self._read_store(), *self._extra):
                    notes[note.job].append(note)
                self._notes = notes
            return self._notes

    def _read_store(self) -> list[Note]:
        """Return the stored notes of schedules and memories. If the read fails, set `problem` and return none."""
        jobs = self._config.jobs
        only_job = jobs[0].name if len(jobs) == 1 and not jobs[0].after else None
        try:
            return [note for note_class in NOTE_CLASSES for note in self._store.notes(only_job, note_class)]
        except RunrollError as error:
            self.problem = unsaved_notes_problem(str(error))
            return []

    def schedules(self, job: Job, own: Sequence[Note]) -> tuple[ScheduleSeen, ...]:
        """Return each schedule that the viewer or the job's own runs have seen, ending with the present one."""
        seen_by_viewer = self._notes_by_job()[job.name]
        seen_by_runs = notes_of(ScheduleSeen, own)
        cached = self._schedules.get(job.name)
        if cached and cached.seen_by_runs == seen_by_runs:
            return cached.schedules_seen
        schedules_seen = _sightings_of(self._config, [*seen_by_viewer, *seen_by_runs], self._now)
        if new := _new_sighting(self._config, job, schedules_seen, self._now):
            schedules_seen.append(new)
            seen_by_viewer.append(new)
            self._unsaved[job.name, ScheduleSeen] = new
        self._schedules[job.name] = _CachedSightings(seen_by_runs, tuple(schedules_seen))
        return tuple(schedules_seen)

    def memory(self, job: Job) -> Memory:
        """Return what was remembered of the job at the last look."""
        if job.name not in self._memories:
            notes = notes_of(Remembered, self._notes_by_job()[job.name])
            self._memories[job.name] = notes[-1].memory if notes else EMPTY_MEMORY
        return self._memories[job.name]

    def remember(self, job: Job, memory: Memory, now: float) -> None:
        """Replace what is remembered of the job. It is not stored until `save`."""
        if memory != self.memory(job):
            self._memories[job.name] = memory
            self._unsaved[job.name, Remembered] = Remembered(job.name, now, memory)

    @property
    def is_saved(self) -> bool:
        """Whether the store has all that is known here."""
        return not self._unsaved

    def save(self) -> None:
        """Keep what is new for the next viewer. What can't be saved is tried again by the next call."""
        unsaved = dict(self._unsaved)
        try:
            save_viewer_notes(self._config, list(unsaved.values()))
        except RunrollError as error:
            self.problem = unsaved_notes_problem(str(error))
            return
        self.problem = None
        for key, note in unsaved.items():
            if self._unsaved[key] is note:  # else a newer one came while we were writing
                del self._unsaved[key]


def unsaved_notes_problem(why: str) -> Problem:
    """Return the problem to show when the viewer's notes can't be kept."""
    message = f"can't note when each job was first seen, so one that never runs would stay new: {why}"
    return Problem("state_dir", message, "mend state_dir, or give each job a `since`")
