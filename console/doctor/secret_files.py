"""Which files hold a secret, and who else can see them."""

import os
import stat
from collections.abc import Iterable, Iterator
from functools import cache

from console.doctor.facts import JobEnvironment, SecretFile
from console.model.config import Config
from console.model.job import Job
from console.model.scheduler import SchedulerEntry, command_line
from console.schedulers.machine import Machine, read_text
from console.schedulers.manager import session_env
from console.text.sanitizing import is_secret_name, redact


def _secret_names(pairs: Iterable[tuple[str, str]]) -> str:
    return ", ".join(name for name, value in pairs if is_secret_name(name) and value[:1] not in ("", "/", "$"))


class Exposures:
    def __init__(self, config: Config, machine: Machine) -> None:
        self.config = config
        self.machine = machine
        self._is_tracked = cache(self._ask_git)

    def of_config(self) -> Iterator[SecretFile]:
        config = self.config
        secrets = [("a webhook's URL", route.url) for route in (config.silence, config.failure) if route]
        for holds, secret in (*secrets, ("the monitor's API key", config.monitor and config.monitor.api_key)):
            yield from self._look(secret.file if secret else None, holds)

    def of_job(self, job: Job, entry: SchedulerEntry | None, given: JobEnvironment) -> Iterator[SecretFile]:
        pinged_by = job.ping_url.env if job.ping_url else None
        yield from self._look(job.ping_url.file if job.ping_url else None, "its ping URL")
        yield from self._look(
            given.dotenv, ", ".join(k for k in given.dotenv_keys if is_secret_name(k) or k == pinged_by)
        )
        yield from self._look(self.config.path, _secret_names(job.env))
        if entry:
            path = entry.origin.rpartition(":")[0] if entry.kind == "cron" else entry.origin
            for file in entry.files or (path,):
                yield from self._look_in(self.machine.path(file) if entry.installed else file, entry)

    def _look_in(self, path: str, entry: SchedulerEntry) -> Iterator[SecretFile]:
        """A unit's variables come from several files, so each is searched for the values."""
        try:
            text = read_text(path)
        except OSError:
            return
        holds = _secret_names((name, value) for name, value in entry.env if value in text and name in text)
        words = command_line(entry.command).split()
        if not holds and any(redact(word) != word and word.strip("'\"") in text for word in words):
            holds = "a secret in the job's command"
        yield from self._look(path, holds, can_be_private="[Service]" not in text)

    def _look(self, path: str | None, holds: str, can_be_private: bool = True) -> Iterator[SecretFile]:
        if path and holds and os.path.isfile(path):
            info = os.stat(path)
            tracked = self._is_tracked(os.path.realpath(path), info.st_uid)
            yield SecretFile(
                self.machine.shown(path), holds, bool(info.st_mode & stat.S_IROTH), tracked, can_be_private
            )

    def _ask_git(self, path: str, owner: int) -> bool:
        """As the file's owner, and with no monitor hook: a repository's settings can name programs to run."""
        folder, name = os.path.split(path)
        parents = (folder.rsplit("/", up)[0] for up in range(folder.count("/") + 1))
        if not any(os.path.exists(f"{parent}/.git") for parent in parents):
            return False
        argv = (
            "git",
            "-C",
            folder,
            "-c",
            "core.fsmonitor=false",
            "ls-files",
            "--error-unmatch",
            "--",
            f":(literal){name}",
        )
        return self.machine.run(argv, session_env(None), owner if self.machine.account(owner) else None).code == 0
