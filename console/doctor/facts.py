"""What the checks are told, beyond the config and the board."""

from msgspec import Struct

from console.model.scheduler import SchedulerEntry


class MissingProgram(Struct, frozen=True):
    """One that the job needs, and that it won't be able to run."""

    name: str
    trouble: str  # "is not on its PATH", say
    elsewhere: str | None = None  # where the operator's shell finds it


class JobEnvironment(Struct, frozen=True):
    """What a run gets when the scheduler starts it."""

    env: dict[str, str]
    complete: bool = True  # False if something that we can't read may set more
    through_wrapper: bool = False  # so `env_file` and `env` are part of it
    in_shell: frozenset[str] = frozenset()  # the required variables that the operator's shell has
    programs: tuple[MissingProgram, ...] = ()
    dotenv: str | None = None
    dotenv_keys: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()  # a folder or an env_file that can't be used


class SecretFile(Struct, frozen=True):
    """A file that holds a secret."""

    path: str
    holds: str
    readable: bool = False  # by everyone
    tracked: bool = False  # by git
    can_be_private: bool = True  # False for a file whose content systemd shows to everyone anyway


class LastDrill(Struct, frozen=True):
    at: float
    passed: bool


class SetupFacts(Struct, frozen=True):
    entry: SchedulerEntry | None  # its entry as the scheduler has it now
    wrappers: tuple[SchedulerEntry, ...]  # every enabled entry that calls `runroll run` for it
    surroundings: JobEnvironment
    exposures: tuple[SecretFile, ...] = ()
    drill: LastDrill | None = None
    mac: bool = False
