"""The small facts that our database keeps beside the runs. Each class says how it is stored, and for how long."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import ClassVar, TypeVar

from msgspec import Struct

from console.model.memory import Memory
from console.model.records import Process
from console.model.series import SeriesProgress


class Expiry(Enum):
    """When pruning removes a note that is older than the job's `keep_history`."""

    NEVER = auto()
    WITH_HISTORY = auto()
    AFTER_EARLIER_RUNS = auto()  # once no run is left that it could be about
    AFTER_EVERY_MUTE = auto()  # only the latest mute counts, so one that has ended must outlast those that it replaced


class Storage(Struct, frozen=True):
    """How one class of note is kept in the `notes` table.

    `subject`, `text` and `number` name the field that goes in each column. A `text` that is no string is kept as JSON.
    """

    kind: str
    subject: str | None = None
    text: str | None = None
    number: str | None = None
    expiry: Expiry = Expiry.NEVER
    is_redacted: bool = False  # its `text` is free text, in which secrets are masked
    replaces: bool = False  # it takes the place of any with the same job and subject
    is_timeless: bool = False  # it stays true even if a wrong clock dated it


class Note(Struct, frozen=True, gc=False):
    """A fact about one job or, if `job` is empty, about the host."""

    storage: ClassVar[Storage]

    job: str
    at: float


NoteT = TypeVar("NoteT", bound=Note)


def notes_of(note_class: type[NoteT], notes: Iterable[Note]) -> list[NoteT]:
    """Return the notes of one class, in the order given."""
    return [note for note in notes if type(note) is note_class]


class Ack(Note, frozen=True):
    """An operator has acknowledged a finding."""

    storage = Storage("ack", "finding", "reason", "began", Expiry.AFTER_EARLIER_RUNS, is_redacted=True)

    finding: str  # its identity
    reason: str = ""
    began: float | None = None


class Mute(Note, frozen=True):
    """An operator has hidden the job's findings for a time."""

    storage = Storage("mute", text="reason", number="until", expiry=Expiry.AFTER_EVERY_MUTE, is_redacted=True)

    until: float
    reason: str = ""


class Pause(Note, frozen=True):
    """An operator has told `run` and `catchup` to start nothing. It excuses its slots, and so is never pruned."""

    storage = Storage("pause", "actor", "reason", "until", is_redacted=True, is_timeless=True)

    actor: str
    reason: str
    until: float | None = None  # None if it lasts until the job is resumed


class Resume(Note, frozen=True):
    """An operator has ended a pause, or put another in its place."""

    storage = Storage("resume", "actor", number="pause_began", is_timeless=True)

    actor: str
    pause_began: float  # names the pause, so that no step of the clock changes which of the two came last


class Signature(Struct, frozen=True):
    """Who marked a slot and why, and how far the job's history had come by then."""

    actor: str
    reason: str  # with its secrets masked
    last_serial: int  # of the job's runs in our store


class Mark(Note, frozen=True):
    """An operator has settled a slot. It is never pruned, as the job's own files may show a failure for ever."""

    storage = Storage("mark", "word", "signature", "slot")

    word: str  # done or skipped
    signature: Signature
    slot: float  # for a job with no slots, the start of the run

    @property
    def is_done(self) -> bool:
        """Whether the work was done, and not just given up."""
        return self.word == "done"


class EntryReset(Note, frozen=True):
    """A reset has moved a queue entry, which may now be claimed again."""

    storage = Storage("reset", "entry", "move", expiry=Expiry.WITH_HISTORY)

    REQUEUED: ClassVar[str] = ""  # from processing to waiting
    SET_ASIDE: ClassVar[str] = "set aside"  # from processing to failed
    RETRIED: ClassVar[str] = "retried"  # from failed to waiting

    entry: str
    move: str = REQUEUED


class VoidRecord(Note, frozen=True):
    """An operator has set aside one record in the job's own files."""

    storage = Storage("void", "record")

    record: str


class Verified(Note, frozen=True):
    """The job's probes were asked about one run."""

    storage = Storage("verified", "run", "message", "done", Expiry.WITH_HISTORY, is_redacted=True, replaces=True)

    run: str
    message: str
    done: bool | None


class Ping(Note, frozen=True):
    """The wrapper has tried to ping the job's monitor."""

    storage = Storage("ping", "run_id", "message", "delivered", Expiry.WITH_HISTORY, is_redacted=True)

    run_id: str
    message: str
    delivered: bool


class Wrapped(Note, frozen=True):
    """`runroll run` has been called for the job."""

    storage = Storage("wrapped", is_timeless=True)


class Owner(Note, frozen=True):
    """The job's history belongs to the job of that name in one config."""

    storage = Storage("config", text="config_path", replaces=True, is_timeless=True)

    config_path: str


class Pruned(Note, frozen=True):
    """Runs from before a time have been removed."""

    storage = Storage("pruned", number="before", expiry=Expiry.WITH_HISTORY, replaces=True)

    before: float


class LongGap(Note, frozen=True):
    """The job started over a day later than it should have, after an outage or a jump of the clock."""

    storage = Storage("gap", "last_start", number="excess", expiry=Expiry.WITH_HISTORY)

    last_start: str  # in whole seconds
    excess: float  # seconds, beyond that day


class ClaimedEntries(Note, frozen=True):
    """The wrapper saw these queue entries in processing."""

    storage = Storage("claims", text="entries", replaces=True, is_timeless=True)

    entries: dict[str, float | None]  # each with the start of our failed run that left it there, if one did


class WaitingWords(Note, frozen=True):
    """The wrapper saw these words, which mean waiting or might, in one queue."""

    storage = Storage("waiting", "queue", "words", replaces=True)

    queue: str
    words: tuple[str, ...]


class Survivors(Note, frozen=True):
    """These processes were still alive when their run failed."""

    storage = Storage("survivors", "run_id", "processes", expiry=Expiry.WITH_HISTORY, replaces=True)

    run_id: str
    processes: tuple[Process, ...]


class RunProcesses(Struct, frozen=True, array_like=True):
    """A run's id, and some of the processes that the run started."""

    run_id: str
    processes: tuple[Process, ...]


class Escaped(Note, frozen=True):
    """Some processes of the latest run have left its session."""

    storage = Storage("escaped", text="run", replaces=True)

    run: RunProcesses


class Wait(Struct, frozen=True):
    """What a wrapper that holds its job's lock is waiting for: its next try, or a job that it is `after`."""

    wrapper: Process
    reason: str
    until: float  # at the latest
    failed_try: str | None = None  # the id of the run that it will retry


class Waiting(Note, frozen=True):
    """A wrapper began to wait. That means nothing once its process is gone."""

    storage = Storage("wait", text="wait", expiry=Expiry.WITH_HISTORY, replaces=True)

    wait: Wait


class DrillOutcome(Note, frozen=True):
    """A drill of the job has ended."""

    storage = Storage("drill", "result", "summary", "passed", is_redacted=True)

    result: str
    summary: str
    passed: bool


class ScheduleSeen(Note, frozen=True):
    """The job has had this schedule since `at`."""

    storage = Storage("schedule", "schedule", "config_path", "seen_at")

    schedule: str  # its expressions and time zone
    config_path: str = ""
    seen_at: float | None = None  # None in a release that dated an edit only by when it was seen


class Remembered(Note, frozen=True):
    """What the last assessment kept about the job, in case the job's own records are lost."""

    storage = Storage("memory", text="memory", replaces=True, is_timeless=True)

    memory: Memory


class SeriesNote(Note, frozen=True):
    """The job's latest series of reruns, such as a backfill, has come this far."""

    storage = Storage("series", text="progress", replaces=True, is_timeless=True)

    progress: SeriesProgress


class LastLook(Note, frozen=True):
    """An operator last used the console at this time."""

    storage = Storage("looked", "user", replaces=True)

    user: str


class Delivery(Note, frozen=True):
    """`notify` has tried to send alerts by one route."""

    storage = Storage("delivery", "route", "message", "delivered", is_redacted=True, replaces=True)

    route: str
    message: str
    delivered: bool


# The notes that bear on a job's verdict, and so are read with its runs. Only the latest pings are read.
JUDGED_NOTES: tuple[type[Note], ...] = (
    *(Ack, Mute, Pause, Resume, Mark, VoidRecord, Verified, Wrapped, Owner, Pruned, LongGap),
    *(ClaimedEntries, WaitingWords, Survivors, Escaped, Waiting, ScheduleSeen, SeriesNote),
)
# The notes that keep work from starting, and so have a copy outside the database.
COPIED_NOTES: tuple[type[Note], ...] = (Pause, Resume, Mark)
JOB_NOTES: tuple[type[Note], ...] = (*JUDGED_NOTES, Ping, EntryReset, DrillOutcome, Remembered)
