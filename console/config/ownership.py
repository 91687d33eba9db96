"""Making sure that a job's history is its own: not another config's, and not split between accounts."""

import os
import pwd
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from console.host.users import User, find_user
from console.model.config import Config
from console.model.errors import ConfigError, RunrollError
from console.model.job import Job
from console.model.notes import Note, Owner, notes_of
from console.state.reader import StateReader

PATIENCE = 2.0  # seconds, for home folders that do not answer


def owner_note(config: Config, job: Job, known: Sequence[Note], now: float) -> Owner | None:
    """Return the note that gives the job's history to this config, unless one says so already."""
    if config.path is None or job.discovered or _owner(known) == config.path:
        return None
    return Owner(job.name, now, config.path)


def _owner(notes: Sequence[Note]) -> str | None:
    return next((note.config_path for note in reversed(notes_of(Owner, notes))), None)


def _is_another_file(path: str | None, config: Config) -> bool:
    """Return whether a config other than this one is still at the path."""
    if path is None or config.path is None or path == config.path:
        return False
    try:
        return not os.path.samefile(path, config.path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True


def check_owner(config: Config, job: Job, notes: Sequence[Note]) -> None:
    """Raise ConfigError if the job's history belongs to a different job of the same name in another config."""
    path = _owner(notes)
    if path is None or job.discovered or not _is_another_file(path, config):
        return
    from console.config.load import read_config

    with suppress(ConfigError):  # a config that can't be read may still have the job
        other = next((each for each in read_config(path, only=job.name).jobs if each.name == job.name), None)
        if other is None or other.discovered or _are_apart(job, other) or _work(job) == _work(other):
            return
    raise ConfigError(
        f"{config.path} and {path} both have a job called {job.name}, and would share its history in {job.state_dir}; "
        "rename one of the jobs, remove it from one file, or give one file its own state_dir"
    )


def _are_apart(job: Job, other: Job) -> bool:
    return not other.problem and os.path.realpath(job.state_dir) != os.path.realpath(other.state_dir)


def _work(job: Job) -> object:
    folder = os.path.realpath(job.cwd)
    sources = [replace(each, written=()) for each in (*job.ledger, *job.manifests, *job.queue, *job.heartbeat)]
    return job.command, job.steps, folder, job.env, job.env_file, sources


def has_run_in(state_dir: str, name: str) -> bool:
    """Return whether the wrapper, or an action, has ever locked the job in this state folder."""
    return os.path.exists(os.path.join(state_dir, "locks", f"{name}.lock"))


def other_accounts(config: Config, names: Sequence[str], state_dir_of: Callable[[User], str]) -> dict[str, list[str]]:
    """Return, for each of these jobs of the config, the accounts other than root whose ledger has it."""
    from console.host.pool import TimeoutPool

    def jobs_of(account: str) -> list[str]:
        user = find_user(account)
        with suppress(OSError, RunrollError):
            if user and os.stat(folder := state_dir_of(user)).st_uid == user.uid:
                return [name for name in names if has_run_in(folder, name) and _is_ours(config, user, folder, name)]
        return []

    accounts = list({entry.pw_uid: entry.pw_name for entry in reversed(pwd.getpwall()) if entry.pw_uid}.values())
    found: dict[str, list[str]] = {}
    for account, jobs in sorted(TimeoutPool[list[str]]().run(accounts, jobs_of, PATIENCE).items()):
        for name in jobs:
            found.setdefault(name, []).append(account)
    return found


def _is_ours(config: Config, user: User, state_dir: str, name: str) -> bool:
    """Return whether the job of this name in an account's ledger is this config's, and not one of the account's own."""
    path = _owner(StateReader(state_dir).notes(name, Owner))
    return not _is_another_file(path or os.path.join(user.home, ".config/runroll/config.toml"), config)
