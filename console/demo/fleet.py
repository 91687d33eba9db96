"""Building a fleet of sample hosts, each a folder here. They are reached through the real `runroll serve`."""

import json
import shlex
import sys
import time
from pathlib import Path
from typing import NamedTuple

from console import __version__
from console.backend.fleet.memory import HostSeen, Sighting, note_key, save_notes
from console.config.load import load_config
from console.demo import fake_ssh
from console.demo.build import build_demo
from console.model.hosts import remote_name
from console.text.words import iso

HOUR = 3600
DOWN_FOR = 47 * 60


class SampleHost(NamedTuple):
    """A host of the demo."""

    tags: tuple[str, ...]
    jobs: tuple[str, ...] = ()  # none for the host that has all the jobs of the plain demo
    failing: str | None = None


HOSTS = {
    "web1": SampleHost(("prod", "web")),
    "web2": SampleHost(("prod", "web"), ("backup", "certs", "tidy")),
    "db1": SampleHost(("prod", "db"), ("backup", "vacuum", "tidy"), failing="backup"),
    fake_ssh.DOWN_HOST: SampleHost(("prod", "db"), ("backup", "vacuum", "tidy")),
    "stage": SampleHost(("staging",), ("backup", "tidy")),
}


def build_fleet_demo(folder: str, *, live: bool = True) -> str:
    """Fill a folder with sample hosts, one of them down, and return the path of the config that watches them."""
    root, now = Path(folder).absolute(), time.time()
    lines = ['state_dir = "state"', f"ssh_command = {json.dumps([sys.executable, '-I', fake_ssh.__file__])}"]
    for name, host in HOSTS.items():
        config = _build_host(root / name, host, now) if host.jobs else build_demo(str(root / name), live=live)
        command = shlex.join([sys.executable, "-P", "-m", "console", "--config", config])
        lines += ["", f"[hosts.{name}]", f"command = {json.dumps(command)}", f"tags = {json.dumps(host.tags)}"]
    path = _write_config(root, lines)
    _note_last_answer(path, now - DOWN_FOR)
    return path


def _build_host(folder: Path, host: SampleHost, now: float) -> str:
    """Write a small host's config and each job's ledger and log, and return the config's path."""
    folder.mkdir(parents=True)
    lines = ['state_dir = "state"']
    for hours_ago, job in enumerate(host.jobs, 2):
        latest = (now // HOUR - hours_ago) * HOUR
        _write_history(folder, job, latest, has_failed=job == host.failing)
        lines += ["", f"[jobs.{job}]", f'schedule = "0 {time.gmtime(latest).tm_hour} * * *"', 'timezone = "UTC"']
        lines += [f'ledger = "{job}.jsonl"', f'logs = "{job}.log"', 'command = "echo done"', 'safety = "idempotent"']
    return _write_config(folder, lines)


def _write_history(folder: Path, job: str, latest: float, *, has_failed: bool) -> None:
    """Write ten daily runs, of which the last may have failed."""
    records, output = [], []
    for days_ago in reversed(range(10)):
        started = latest - days_ago * 24 * HOUR + 1
        record = {"started_at": iso(started), "ended_at": iso(started + 40 + days_ago), "status": "ok"}
        if has_failed and not days_ago:
            record |= {"status": "failed", "error": "No space left on device"}
        records.append(json.dumps(record) + "\n")
        output.append(f"{iso(started + 30)} {job}: {record.get('error', 'done')}\n")
    (folder / f"{job}.jsonl").write_text("".join(records))
    (folder / f"{job}.log").write_text("".join(output))


def _write_config(folder: Path, lines: list[str]) -> str:
    path = folder / "config.toml"
    path.touch(0o600)
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def _note_last_answer(config_path: str, at: float) -> None:
    """Record that the host which is down last answered at this time."""
    config = load_config(config_path)
    host = next(host for host in config.hosts if host.name == fake_ssh.DOWN_HOST)
    jobs = tuple(sorted(remote_name(host.name, job) for job in HOSTS[host.name].jobs))
    save_notes(config, [HostSeen(note_key(host), at, Sighting(jobs, host.tags, __version__))])
