"""Which files hold a secret, and who else can see them."""

import os
import shlex
import stat
from collections.abc import Iterable, Iterator
from functools import cache

from console.doctor.facts import JobEnvironment, SecretFile
from console.model.config import Config
from console.model.job import Job
from console.model.scheduler import Problem, SchedulerEntry, command_line
from console.schedulers.machine import Machine, read_text, session_env
from console.schedulers.registry import scheduler_for
from console.text.sanitizing import is_secret_name, redact


def check_secret_file(file: SecretFile) -> Iterator[Problem]:
    """Report a file with a secret that every user can read, or that git tracks."""
    quoted_path = shlex.quote(file.path)
    if file.is_public:
        fix = file.how_to_hide or f"chmod o-rwx {quoted_path}"
        yield Problem("secret", f"{file.path} holds {file.holds}, and every user can read it", fix)
    if file.is_tracked:
        fix = f"git -C {shlex.quote(os.path.dirname(file.path))} rm --cached {quoted_path}, then change the secret"
        yield Problem("secret", f"{file.path} holds {file.holds}, and git tracks it", fix)


class SecretFileFinder:
    """Finds the files that hold the secrets of a config and of its jobs."""

    def __init__(self, config: Config, machine: Machine) -> None:
        self._config = config
        self._machine = machine
        self._is_tracked = cache(self._is_tracked_by_git)

    def of_config(self) -> Iterator[SecretFile]:
        """Yield the files that hold the alerts' webhooks and the monitor's API key."""
        config = self._config
        for route in config.all_routes.values():
            if route.url:
                yield from self._describe(route.url.file, "a webhook's URL")
        if config.monitor and config.monitor.api_key:
            yield from self._describe(config.monitor.api_key.file, "the monitor's API key")

    def of_job(self, job: Job, entry: SchedulerEntry | None, environment: JobEnvironment) -> Iterator[SecretFile]:
        """Yield the files that hold one job's secrets: its ping URL file, env file, config or scheduler's files."""
        ping_variable = None
        if job.ping_url:
            ping_variable = job.ping_url.env
            yield from self._describe(job.ping_url.file, "its ping URL")
        url_secrets = [database.secret for database in job.databases if database.secret]
        for secret in url_secrets:
            yield from self._describe(secret.file, "a database's URL")
        named = {ping_variable, *(secret.env for secret in url_secrets)}
        dotenv_secrets = [name for name in environment.dotenv_names if is_secret_name(name) or name in named]
        yield from self._describe(environment.dotenv, ", ".join(dotenv_secrets))
        yield from self._describe(self._config.path, _list_secret_names(job.env))
        if entry:
            yield from self._of_entry(entry)

    def _of_entry(self, entry: SchedulerEntry) -> Iterator[SecretFile]:
        """Yield each of the entry's files, such as a crontab or a unit, that holds one of the entry's secrets."""
        scheduler = scheduler_for(entry, self._machine)
        for path in scheduler.source_files(entry):
            if entry.installed:
                path = self._machine.path(path)
            try:
                text = read_text(path)
            except OSError:
                continue
            yield from self._describe(path, _list_secrets_in(text, entry), scheduler.how_to_hide_secret(text))

    def _describe(self, path: str | None, holds: str, how_to_hide: str | None = None) -> Iterator[SecretFile]:
        """Yield a `SecretFile` that says who can see `path`. `holds` names the secrets in it.

        Yields nothing if there is no such file, or if `holds` is empty.
        """
        if not path or not holds or not os.path.isfile(path):
            return
        info = os.stat(path)
        yield SecretFile(
            path=self._machine.host_path(path),
            holds=holds,
            is_public=bool(info.st_mode & stat.S_IROTH),
            is_tracked=self._is_tracked(os.path.realpath(path), info.st_uid),
            how_to_hide=how_to_hide,
        )

    def _is_tracked_by_git(self, path: str, owner_uid: int) -> bool:
        folder, name = os.path.split(path)
        parents = (folder.rsplit("/", levels)[0] for levels in range(folder.count("/") + 1))
        if not any(os.path.exists(f"{parent}/.git") for parent in parents):
            return False
        # A repository's settings can name programs to run, so git runs as the file's owner, with no monitor hook.
        git = ("git", "-C", folder, "-c", "core.fsmonitor=false")
        argv = (*git, "ls-files", "--error-unmatch", "--", f":(literal){name}")
        run_as = owner_uid if self._machine.account(owner_uid) else None
        return self._machine.run(argv, session_env(None), run_as).code == 0


def _list_secrets_in(text: str, entry: SchedulerEntry) -> str:
    """Say in words which of an entry's secrets a file's text holds, or return "" for none."""
    if names := _list_secret_names((name, value) for name, value in entry.env if value in text and name in text):
        return names
    words = command_line(entry.command).split()
    if any(redact(word) != word and word.strip("'\"") in text for word in words):
        return "a secret in the job's command"
    return ""


def _list_secret_names(variables: Iterable[tuple[str, str]]) -> str:
    """List the variables whose names suggest a secret, but for those that are empty, a path or an expansion."""
    return ", ".join(name for name, value in variables if is_secret_name(name) and value[:1] not in ("", "/", "$"))
