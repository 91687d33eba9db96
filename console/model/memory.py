"""What is kept from one assessment of a job to the next, in case its own records are lost."""

from msgspec import Struct

from console.model.records import Beat


class RememberedFinding(Struct, frozen=True):
    """A failure or a miss that was open at the last assessment, kept in case its records are lost."""

    kind: str
    at: float
    until: float
    count: int
    subject: str
    message: str
    slots: tuple[float, ...]  # its first and last, if it has any
    origin: str  # the kind of source that showed it, or "probe"


class Memory(Struct, frozen=True):
    """What a viewer remembers of the records that a job keeps itself."""

    findings: tuple[RememberedFinding, ...] = ()
    oldest: dict[str, float] = {}  # by ledger: the time of its first record, when it was first seen to have one
    awaited_since: float | None = None  # when it was first seen, if it had no record then
    judged_until: float | None = None  # a sequence's last slot up to which each one's outcome has been seen
    beats: dict[str, Beat] = {}  # by heartbeat: its last beat, while that is overdue or reports a failure
