"""What a scheduler says about a job, and the files that are written for one."""

import shlex
from typing import Literal

from msgspec import Struct

from console.model.records import Reading, Run

Argv = tuple[str, ...]
Command = str | Argv  # a string goes to the shell
SchedulerVerb = Literal["start", "stop"]  # what a manager can be asked to do with a job
GENERATED_PARTS = ("job", "timer", "service", "boot")  # the values of `generate --part`
# The `check` of each problem that comes from the doctor's checklist, which every job should pass.
HARDENING_CHECKS = ("lock", "safety", "timeout", "log", "heartbeat", "missed-run-policy", "drill")


def command_argv(command: Command) -> list[str]:
    """Return the arguments that run a command as it is written. Text goes to the shell."""
    return ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)


def command_line(command: Command | None) -> str:
    """Return a command as it would be typed into a shell, or "" for none."""
    if isinstance(command, str):
        return command
    return shlex.join(command or ())


class Problem(Struct, frozen=True):
    """A fault or a piece of advice, with its evidence and a fix to copy."""

    check: str
    message: str
    fix: str = ""
    severity: Literal["fault", "advice"] = "fault"
    job: str | None = None


class EntryFlock(Struct, frozen=True):
    """The lock in a command such as `flock FILE runroll run JOB`."""

    path: str
    is_shared: bool = False


class ScriptFolder(Struct, frozen=True):
    """A folder such as /etc/cron.daily, whose scripts are all run by one line."""

    origin: str  # the file and number of that line
    script_count: int  # of those that do any work
    stamp: str | None = None  # a file whose mtime is the only record of its last run


class RunPartsCall(Struct, frozen=True):
    """How a line calls run-parts."""

    folder: str
    names_failures: bool  # this run-parts prints the name of each script that fails
    stops_at_failure: bool = False
    log_tag: str | None = None  # under which the line sends its output to the system's log


class TargetService(Struct, frozen=True):
    """A service that a systemd target starts."""

    name: str
    oneshot: bool
    may_stay: bool  # it may still be active at the target's next start, and is then not run again


class SchedulerEntry(Struct, frozen=True):
    """One crontab line, timer or plist, or one script in a folder that a line runs."""

    name: str
    kind: str  # its scheduler's name in the registry
    ref: str  # the value of a `scheduler` key that selects it
    origin: str = ""  # its file, and line
    schedule: tuple[str, ...] = ()  # as a config spells it, meaning what this scheduler really does
    timezone: str | None = None  # the zone that the scheduler reads it in
    jitter: float = 0  # how long the scheduler may delay a start
    command: Command | None = None
    shell: str = "/bin/sh"
    stdin: str | None = None  # what follows a bare % in a crontab
    user: str | None = None
    cwd: str | None = None
    env: tuple[tuple[str, str], ...] = ()  # all that the job is given
    logs: tuple[str, ...] = ()
    timeout: float | None = None
    enabled: bool = True
    wraps: str | None = None  # the job's name, if the command is `runroll run JOB`
    calls_runroll: bool = False
    problems: tuple[Problem, ...] = ()

    unit: str | None = None  # what the manager runs: a service's name or a launchd label
    files: tuple[str, ...] = ()  # that set its variables, where `origin` does not
    timer: str | None = None  # the systemd timer that starts it
    manager_uid: int | None = None  # whose manager has it; None for the system's
    installed: bool = True  # False if its file is outside the scheduler's folders, so the scheduler knows nothing of it
    logged_as: str | None = None  # its command as cron's log spells it
    shares_log: bool = False  # another crontab line is logged in the same words
    env_known: bool = True  # False if the job is also given variables that we could not read
    oneshot: bool = False  # systemd counts it as started only once it has finished
    refused: bool = False  # it is not enabled because of a fault in its file, rather than by someone's choice
    safeguards: tuple[str, ...] = ()  # the settings, such as UMask, that hold only if its manager starts it
    flock: EntryFlock | None = None  # what it holds while it calls runroll
    line_starts: tuple[str, ...] = ()  # what stands before the command in each of its lines in a table
    folder: ScriptFolder | None = None  # if it is a script that run-parts starts
    run_parts: RunPartsCall | None = None  # if it calls run-parts, or is a script that such a call starts
    services: tuple[TargetService, ...] = ()  # if `unit` is a target
    hides_failure: bool = False  # what its scheduler starts exits 0 even if the work fails

    @property
    def line_origin(self) -> str:
        """The file and line that schedule it. For a script, those are not its own."""
        return self.folder.origin if self.folder else self.origin

    @property
    def has_manager(self) -> bool:
        """Whether a service manager, such as systemd, knows the job by name, and so can start and stop it."""
        return self.unit is not None


class History(Struct, frozen=True):
    """A scheduler's own record of one job."""

    reading: Reading[Run]
    covered: tuple[tuple[float, float], ...] = ()  # outside these stretches, a slot with no run proves nothing
    active: bool | None = None  # whether the manager is running it now; None if it can't say
    pid: int | None = None


class GeneratedFile(Struct, frozen=True):
    """A file, or the lines of one, that `generate` prints for someone to install."""

    part: str  # one of GENERATED_PARTS
    path: str
    text: str


class GeneratedFiles(Struct, frozen=True):
    """All that it takes to have a scheduler start one job through `runroll run`."""

    files: tuple[GeneratedFile, ...]
    ref: str  # the `scheduler` value that will select it
    install: tuple[str, ...]  # commands to run once the files are in place
    notes: tuple[str, ...] = ()
    is_in_place: bool = False  # the files change the job's present entry, rather than add another
    keeps_variables: bool = False  # the entry still sets every variable that it did
    command: Command | None = None  # what is left of the present entry's command for the config, if not all of it
