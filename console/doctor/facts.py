"""What the checks are told about a job, beyond the config and the board."""

from msgspec import Struct

from console.model.scheduler import Problem, SchedulerEntry


class MissingProgram(Struct, frozen=True):
    """A program that the job needs, and that it won't be able to run."""

    name: str
    reason: str  # "is not on the job's PATH", say
    path_in_shell: str | None = None  # where the operator's shell finds it


class JobEnvironment(Struct, frozen=True):
    """What a run gets when the scheduler starts it."""

    env: dict[str, str]
    is_complete: bool = True  # False if something that we can't read may set more
    through_wrapper: bool = False  # so `env_file` and `env` are part of it
    names_in_shell: frozenset[str] = frozenset()  # the required variables that the operator's shell has
    missing_programs: tuple[MissingProgram, ...] = ()
    dotenv: str | None = None  # the job's env_file, or else a .env file beside it
    dotenv_names: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()  # a folder or an env_file that can't be used


class SecretFile(Struct, frozen=True):
    """A file that holds a secret."""

    path: str
    holds: str  # which secrets, in words
    is_public: bool = False  # every user can read it
    is_tracked: bool = False  # by git
    how_to_hide: str | None = None  # for a file whose content its scheduler shows to everyone, whatever its mode


class LastDrill(Struct, frozen=True):
    """The outcome of a job's latest drill."""

    at: float
    passed: bool


class SetupFacts(Struct, frozen=True):
    """All that was read from the host in order to check one job."""

    entry: SchedulerEntry | None  # its entry as the scheduler has it now
    wrappers: tuple[SchedulerEntry, ...]  # every enabled entry that calls `runroll run` for it
    environment: JobEnvironment
    secret_files: tuple[SecretFile, ...] = ()
    drill: LastDrill | None = None
    scheduler_problems: tuple[Problem, ...] = ()  # what its scheduler's own checks say of it
    command_problems: tuple[Problem, ...] = ()  # its commands that hide their failures
