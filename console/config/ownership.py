"""Making sure that a job's history is its own: not another config's, and not split between accounts."""

import os
import pwd
from collections.abc import Sequence

from msgspec.structs import replace

from console.config.jobs import SharedSettings
from console.config.reader import read_config
from console.host.users import User, find_user
from console.model.config import Config
from console.model.errors import ConfigError, RunrollError
from console.model.job import Job
from console.model.notes import Note, Owner, notes_of
from console.state.reader import StateReader

HOME_TIMEOUT = 2.0  # seconds, for home folders that do not answer

# Which config a history belongs to


def owner_note(config: Config, job: Job, known: Sequence[Note], now: float) -> Owner | None:
    """Return a note that records this config as the owner of the job's history, or None if no note is needed.

    No note is needed if the `known` notes say so already, the job was discovered, or there is no config file.
    """
    if config.path is None or job.discovered or _owning_config(known) == config.path:
        return None
    return Owner(job.name, now, config.path)


def check_owner(config: Config, job: Job, notes: Sequence[Note]) -> None:
    """Raise ConfigError if the job's history belongs to a different job of the same name in another config."""
    path = _owning_config(notes)
    if path is None or job.discovered or not _is_another_config(path, config):
        return
    if _may_have_clashing_job(path, job):
        raise ConfigError(
            f"{config.path} and {path} both have a job called {job.name}, and would share its history in "
            f"{job.state_dir}; rename one of the jobs, remove it from one file, or give one file its own state_dir"
        )


def _owning_config(notes: Sequence[Note]) -> str | None:
    """Return the path of the config that the latest Owner note names, or None if there is no such note."""
    owners = notes_of(Owner, notes)
    if not owners:
        return None
    return owners[-1].config_path


def _is_another_config(path: str, config: Config) -> bool:
    """Return whether `path` leads to a file other than this config's. A path that can't be checked counts as one."""
    if config.path is None or path == config.path:
        return False
    try:
        return not os.path.samefile(path, config.path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True


def _may_have_clashing_job(path: str, job: Job) -> bool:
    """Return whether the config at a path may have a job of the same name and state folder that does other work."""
    try:
        other_config = read_config(path, only=job.name)
    except ConfigError:  # a config that can't be read may still have the job
        return True
    other = next((each for each in other_config.jobs if each.name == job.name), None)
    if other is None or other.discovered:
        return False
    has_own_state_dir = not other.problem and os.path.realpath(job.state_dir) != os.path.realpath(other.state_dir)
    return not has_own_state_dir and _work_of(job) != _work_of(other)


def _work_of(job: Job) -> object:
    """Return a value that is equal for two jobs that run the same commands in the same way, on the same files."""
    folder = os.path.realpath(job.cwd)
    sources = [replace(source, written=()) for source in (*job.ledger, *job.manifests, *job.queue, *job.heartbeat)]
    return job.command, job.steps, folder, job.env, job.env_file, sources


# Which account a history belongs to


def with_inferred_users(config: Config, *, only: str | None, to_run: bool) -> Config:
    """Return the config with each job that names no user set to the account that has been running it. For root only.

    A job that several accounts have run is given a `problem` instead. `only` and `to_run` are as for `load_config`.
    """
    if config.path is None:
        return config
    jobs = {job.name: job for job in (*config.chained_jobs, *config.jobs)}
    without_user = list(filter(_needs_user, jobs.values()))
    run_by_root = {job.name for job in without_user if _has_root_run(job)}
    names = [job.name for job in without_user]
    if to_run:  # no other account may stop a job that root has been running, by starting it once
        names = [name for name in names if name not in run_by_root]
    if not names:
        return config
    settings = SharedSettings(os.path.dirname(config.path), None, config.state_dir_setting)
    accounts_by_job = _other_accounts_by_job(config, names, settings)
    for name in run_by_root & accounts_by_job.keys():
        accounts_by_job[name].append("root")
    return _give_jobs_to_accounts(config, accounts_by_job, only)


def _needs_user(job: Job) -> bool:
    """Return whether a job is one of the config's own, has no problem, and names no user."""
    return not (job.user_known or job.discovered or job.problem)


def _give_jobs_to_accounts(config: Config, accounts_by_job: dict[str, list[str]], only: str | None) -> Config:
    """Return the config with each job's user set to the one account that has run the job.

    The file is read again for this. A job that several accounts have run is given a `problem` instead.
    """
    users = {name: accounts[0] for name, accounts in accounts_by_job.items() if len(accounts) == 1}
    if users:
        config = read_config(config.path, readonly=config.readonly, only=only, users=users)
    jobs = []
    for job in config.jobs:
        accounts = accounts_by_job.get(job.name, [])
        if len(accounts) > 1:
            problem = f"it has been run by {' and '.join(accounts)}, each with a history of its own; set `user` for it"
            job = replace(job, problem=problem)
        jobs.append(job)
    return replace(config, jobs=tuple(jobs))


def _has_root_run(job: Job) -> bool:
    """Return whether root has run the job: the job has a lock file in its state folder, and root owns that folder."""
    return _has_run_in(job.state_dir, job.name) and os.stat(job.state_dir).st_uid == 0


def _has_run_in(state_dir: str, name: str) -> bool:
    """Return whether the wrapper, or an action, has ever locked the job in this state folder."""
    return os.path.exists(os.path.join(state_dir, "locks", f"{name}.lock"))


def _other_accounts_by_job(config: Config, names: Sequence[str], settings: SharedSettings) -> dict[str, list[str]]:
    """Return the accounts other than root that have run each named job. A job that none has run is left out."""
    from console.host.pool import TimeoutPool

    jobs_by_account = TimeoutPool[list[str]]().run(
        _accounts_other_than_root(), lambda account: _jobs_run_by(account, config, names, settings), HOME_TIMEOUT
    )
    accounts_by_job: dict[str, list[str]] = {}
    for account, jobs in sorted(jobs_by_account.items()):
        for name in jobs:
            accounts_by_job.setdefault(name, []).append(account)
    return accounts_by_job


def _accounts_other_than_root() -> list[str]:
    """Return one name for each uid but root's: the first that the password database lists."""
    name_by_uid = {entry.pw_uid: entry.pw_name for entry in reversed(pwd.getpwall()) if entry.pw_uid != 0}
    return list(name_by_uid.values())


def _jobs_run_by(account: str, config: Config, names: Sequence[str], settings: SharedSettings) -> list[str]:
    """Return the names, from `names`, of this config's jobs that have a history in an account's own state folder."""
    user = find_user(account)
    if user is None:
        return []
    try:
        state_dir = settings.state_dir_of(user)
        if os.stat(state_dir).st_uid != user.uid:
            return []
        return [name for name in names if _has_run_in(state_dir, name) and _is_job_of(config, name, user, state_dir)]
    except (OSError, RunrollError):
        return []


def _is_job_of(config: Config, name: str, user: User, state_dir: str) -> bool:
    """Return whether the job of this name in a user's state folder is this config's, and not the user's own."""
    owning_config = _owning_config(StateReader(state_dir).notes(name, Owner))
    users_own_config = os.path.join(user.home, ".config/runroll/config.toml")
    return not _is_another_config(owning_config or users_own_config, config)
