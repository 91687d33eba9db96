"""What runroll asks of a scheduler."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol

from msgspec import Struct

from console.model.job import Job
from console.model.scheduler import Argv, Command, GeneratedFiles, Problem, SchedulerEntry, SchedulerVerb, command_line
from console.schedulers.entries import Discovery
from console.schedulers.machine import Machine

if TYPE_CHECKING:
    from console.host.root_helper import HostCommand
    from console.schedulers.history_reader import HistoryReader
    from console.schedulers.wrapped_job import WrappedJob


class SchedulerTraits(Struct, frozen=True, kw_only=True):
    """The facts about a scheduler that hold on every host."""

    ref_form: str  # how a config's `scheduler` key selects one of its entries, such as "launchd:LABEL"
    file_suffixes: tuple[str, ...] = ()  # of the files that `discover FILE` hands to it
    generated_parts: tuple[str, ...] = ("job", "boot")  # of the files that `generate` gives, in order
    keeps_output: bool = False  # it stores what its jobs print
    documents_clock_changes: bool = False  # its manual says what happens to a time that is skipped or repeated
    root_uses_system_entries: bool = False  # root's jobs belong with the system's, rather than in a file of root's own


class JournalQuery(Struct, frozen=True):
    """Which part of a job's output to print: one run's, or else that of a stretch of time."""

    since: float | None = None
    until: float | None = None
    run_id: str | None = None
    follow: bool = False


class WrapperService(Protocol):
    """A manager's service that calls `runroll run`. Work that is handed to its wrapper gets all of its settings."""

    name: str
    root_commands: "tuple[HostCommand, ...]"  # those that it runs as root; none if the manager is a user's own

    @abstractmethod
    def start(self) -> str | None:
        """Ask the manager to start it, without waiting. Return why the manager refused, or None."""

    @abstractmethod
    def contains(self, pid: int) -> bool:
        """Return whether a process is part of the service."""

    @abstractmethod
    def why_idle(self) -> str | None:
        """Say what became of its last start, or return None while it is queued or running. Raises OSError."""

    @abstractmethod
    def start_limit(self) -> tuple[int, float]:
        """Return how many starts the manager allows, and in how many seconds. Raises OSError."""


class Scheduler(Protocol):
    """One scheduler on one host. Subclass it to inherit the methods that are not abstract.

    Creating one reads nothing. It then reads its files at most once, so create another to see later edits.
    Import what only `history`, `generate` or a check needs inside that method: `runroll run` calls `resolve`.
    """

    traits: ClassVar[SchedulerTraits]
    machine: Machine
    ask_manager: bool

    def __init__(self, machine: Machine, *, ask_manager: bool = False) -> None:
        """Keep the host, and read nothing. With `ask_manager`, `resolve` also asks whether the job is loaded."""
        self.machine = machine
        self.ask_manager = ask_manager

    # Finding entries

    @abstractmethod
    def discover(self) -> Discovery:
        """Return every entry that the caller may see, and a problem for whatever could not be read."""

    @abstractmethod
    def resolve(self, selector: str, folder: str) -> SchedulerEntry:
        """Return the entry whose ref has `selector` after the colon. A path in it is relative to `folder`.

        Raises EntryGoneError if there is none, and ValueError if the selector is malformed or matches several.
        """

    def read_file(self, path: str) -> Discovery:
        """Read a file from anywhere, as if it were installed and enabled. Raises OSError or ValueError."""
        raise ValueError("its scheduler's jobs can't be read from a named file")

    # History and control

    @abstractmethod
    def history(self, entries: Sequence[SchedulerEntry]) -> "HistoryReader":
        """Return a reader of the past runs of these entries, which are installed and have the same `manager_uid`."""

    def command(self, entry: SchedulerEntry, verb: SchedulerVerb) -> Argv | None:
        """Return the command that asks the scheduler to start or stop the job now, or None if it can't be asked."""
        return None

    def wrapper_service(self, entry: SchedulerEntry) -> WrapperService | None:
        """Return the service of an installed entry that wraps a job, or None if work can't be handed to it now."""
        return None

    def journal_command(self, entry: SchedulerEntry, query: JournalQuery) -> Argv | None:
        """Return the command that prints the job's output, or None if the scheduler keeps none."""
        return None

    # For `doctor`

    def check(self, entry: SchedulerEntry, now: float) -> Iterable[Problem]:
        """Find the faults of an entry that are too slow to look for each time it is read."""
        return ()

    def check_job(self, job: Job, entry: SchedulerEntry) -> Iterable[Problem]:
        """Find what would keep this scheduler from running the job as its config describes it."""
        return ()

    def check_daemon(self, entries: Sequence[SchedulerEntry]) -> Iterable[Problem]:
        """Find the faults of the scheduler itself, given the entries that depend on it."""
        return ()

    def prevents_overlap(self, entry: SchedulerEntry) -> bool:
        """Return whether the scheduler holds back a start while an earlier run is still going."""
        return False

    def source_files(self, entry: SchedulerEntry) -> tuple[str, ...]:
        """Return the files that hold the entry's command and variables."""
        return entry.files or (entry.origin,)

    def how_to_enable(self, entry: SchedulerEntry) -> str:
        """Say how to switch on an entry that is not enabled."""
        return f"Enable it in {entry.origin}."

    def how_to_set_variable(self, entry: SchedulerEntry, name: str, value: str) -> str:
        """Say how to give the job a variable that is not secret."""
        return f"In {entry.origin}, set {name}={value}"

    def how_to_load_env_file(self, job: Job, entry: SchedulerEntry, path: str) -> str:
        """Say how to give the job the variables in a file."""
        return f"Name it as env_file, and wrap the job: runroll generate {job.name} --for {entry.kind}"

    def mended_lines(self, entry: SchedulerEntry, mend: Callable[[Command], Command]) -> str:
        """Return the text to paste into the entry's file, so that it runs what `mend` makes of its command."""
        return command_line(mend(entry.command or ""))

    def how_to_hide_secret(self, file_text: str) -> str | None:
        """Say how to hide a secret in one of an entry's files, or return None if a private mode is enough."""
        return None

    # For `generate`

    @abstractmethod
    def generate(self, job: "WrappedJob") -> GeneratedFiles:
        """Return the files that would start the job. Raises ValueError if the scheduler can't express its schedule."""

    def is_system_entry(self, entry: SchedulerEntry) -> bool:
        """Return whether the entry is among the system's, rather than a user's own."""
        return entry.manager_uid is None

    def uses_env_files(self, entry: SchedulerEntry) -> bool:
        """Return whether some of the entry's variables come from a file that holds nothing else."""
        return bool(entry.files)
