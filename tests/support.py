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
BEGAN = time.time()  # daily schedules count from here, so that one made before the hour turns still fits after it
SHIFTED_START = (
    "import time; real = time.time; time.time = lambda: real() + {}; from console.__main__ import start; start()"
)


def at(text):
    """Convert an ISO 8601 time to seconds since the epoch."""
    return datetime.fromisoformat(text).timestamp()


def wait_for(condition, seconds=30):
    """Call `condition` until its result is true, and return that. Fail if it takes too long."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} s"
        time.sleep(0.02)
    return result


def daily(hours_ago=6):
    """Return a daily schedule whose latest slot was about that long ago, so that no test meets the next."""
    return f"0 {time.gmtime(BEGAN - hours_ago * 3600).tm_hour} * * *"


def ago(seconds):
    """Return the time that many seconds ago, as ISO 8601."""
    return utc(time.time() - seconds)


def daily_slot(days_ago=0, hours_ago=6):
    """Return when `daily(hours_ago)` fired, that many days before its latest slot."""
    return (BEGAN - hours_ago * 3600) // 3600 * 3600 - days_ago * DAY


def utc(seconds):
    """Format seconds since the epoch as ISO 8601."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def is_alive(pid):
    """Return whether a process exists and is no zombie."""
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Site:
    """A folder that holds a config and its jobs' files, and in which the real command is run."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.path = self.folder / "config.toml"
        self.children = []

    def configure(self, jobs, top=""):
        """Write the config, with `top` as its top-level keys, and return this site."""
        self.path.write_text(f'state_dir = "state"\n{top}\n[defaults]\ntimezone = "UTC"\n{jobs}\n')
        return self

    def write(self, name, content):
        """Write a file in the folder, as JSON unless the content is text, and return its path."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def write_lines(self, name, rows):
        """Write rows as JSON lines, and return the file's path."""
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def read(self, name):
        """Return a file's text, or nothing if there is no such file."""
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    def command(self, *arguments):
        """Return the arguments that run a command on this config."""
        return [*RUNROLL, "--config", str(self.path), *arguments]

    def run(self, *arguments, **options):
        """Run a command to its end, and capture its output."""
        return subprocess.run(
            self.command(*arguments), stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
        )

    def run_shifted(self, seconds, *arguments):
        """Run the command under a clock that is this far ahead."""
        command = [sys.executable, "-c", SHIFTED_START.format(seconds), "--config", str(self.path), *arguments]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def job(self, name="job", *arguments):
        """Return the job as `status --json` gives it."""
        return next(job for job in self.json("status", *arguments)["jobs"] if job["name"] == name)

    def open_kinds(self, name="job", *arguments):
        """Return the sorted kinds of the job's open findings, from `status --json`."""
        return sorted(finding["kind"] for finding in self.job(name, *arguments)["findings"] if finding["open"])

    def json(self, *arguments, **options):
        """Run a command with --json, and return its document."""
        done = self.run(*arguments, "--json", **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def spawn(self, argv, **options):
        """Start a process in a group of its own, which is ended with the test."""
        options = {"stdin": subprocess.DEVNULL, "cwd": self.folder, **options}
        self.children.append(subprocess.Popen(argv, start_new_session=True, **options))
        return self.children[-1]

    def start(self, *arguments, **options):
        """Start a command in the background."""
        return self.spawn(self.command(*arguments), **options)

    def config(self):
        """Load the config in this process."""
        from console.config.load import load_config

        return load_config(str(self.path))

    def report(self, name="job", now=None, since=None):
        """Judge the jobs in this process, and return the report on one."""
        from console.status.board import BoardBuilder

        board = BoardBuilder(self.config()).refresh(at(now) if isinstance(now, str) else now, since)
        return next(report for report in board.jobs if report.job.name == name)

    def close(self):
        """Kill and reap every process that was started in the background."""
        for child in self.children:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
