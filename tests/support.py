"""A folder with a config in it, and the real command to run there."""

import json
import os
import signal
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import psutil

RUNROLL = [sys.executable, "-m", "console"]
DAY = 86400
SHIFTED = "import time; real = time.time; time.time = lambda: real() + {}; from console.__main__ import start; start()"


def at(text):
    return datetime.fromisoformat(text).timestamp()


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def daily(hours_ago=6):
    """A daily schedule whose latest slot was about that long ago, so that no test meets the next."""
    return f"0 {time.gmtime(time.time() - hours_ago * 3600).tm_hour} * * *"


def ago(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds))


def daily_slot(days_ago=0, hours_ago=6):
    """When `daily(hours_ago)` fired, that many days before its latest slot."""
    return (time.time() - hours_ago * 3600) // 3600 * 3600 - days_ago * DAY


def utc(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Site:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.path = self.folder / "config.toml"
        self.children = []

    def configure(self, jobs, top=""):
        self.path.write_text(f'state_dir = "state"\n{top}\n[defaults]\ntimezone = "UTC"\n{jobs}\n')
        return self

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def write_lines(self, name, rows):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def read(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    def command(self, *arguments):
        return [*RUNROLL, "--config", str(self.path), *arguments]

    def run(self, *arguments, **options):
        return subprocess.run(
            self.command(*arguments), stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
        )

    def run_shifted(self, seconds, *arguments):
        """Run the command under a clock that is this far ahead."""
        command = [sys.executable, "-c", SHIFTED.format(seconds), "--config", str(self.path), *arguments]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def job(self, name="job", *arguments):
        """The job as `status --json` gives it."""
        return next(job for job in self.json("status", *arguments)["jobs"] if job["name"] == name)

    def open_kinds(self, name="job", *arguments):
        return sorted(finding["kind"] for finding in self.job(name, *arguments)["findings"] if finding["open"])

    def json(self, *arguments, **options):
        done = self.run(*arguments, "--json", **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def spawn(self, argv, **options):
        """A process in a group of its own, which is ended with the test."""
        options = {"stdin": subprocess.DEVNULL, "cwd": self.folder, **options}
        self.children.append(subprocess.Popen(argv, start_new_session=True, **options))
        return self.children[-1]

    def start(self, *arguments, **options):
        return self.spawn(self.command(*arguments), **options)

    def config(self):
        from console.config.load import load_config

        return load_config(str(self.path))

    def report(self, name="job", now=None, since=None):
        from console.status.board import BoardBuilder

        board = BoardBuilder(self.config()).refresh(at(now) if isinstance(now, str) else now, since)
        return next(report for report in board.jobs if report.job.name == name)

    def close(self):
        for child in self.children:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
