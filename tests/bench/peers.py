"""Other programs that do some of the same work. One that can't be had is reported, and the run goes on."""

import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from tests.bench.datasets import LAST_LINE, SEARCH_TEXT, WORST_JOB
from tests.bench.harness import Cost, median_cost
from tests.bench.histories import DAY, make_jobs
from tests.bench.report import Result
from tests.bench.screen import TIMEOUT, TextNotShownError


def install_peer(harness, package, program):
    """Install a package in a throwaway environment, and return its program's path, or None if that fails."""
    home = harness.folder / f"venv-{package}"
    if not home.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
        install = [sys.executable, "-m", "pip", "--python", home / "bin/python", "install", package]
        subprocess.run(install, capture_output=True)
    return str(home / "bin" / program) if (home / "bin" / program).exists() else None


@contextmanager
def cronstable(harness):
    """Start cronstable on loopback with 50 daily jobs. Give its TUI's command and its pid, or None."""
    if (program := install_peer(harness, "cronstable", "cronstable")) is None:
        yield None
        return
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = spare.getsockname()
    url, config = "http://{}:{}".format(*address), harness.folder / "cronstable.yaml"
    jobs = [
        f'  - name: {job.name}\n    command: "true"\n    schedule: "{job.schedule[0]}"\n' for job in make_jobs(50, DAY)
    ]
    config.write_text(f"jobs:\n{''.join(jobs)}web:\n  listen:\n    - {url}\n")
    with subprocess.Popen([program, "-c", config], env=harness.environment, stderr=subprocess.DEVNULL) as daemon:
        try:
            while daemon.poll() is None:
                with suppress(OSError), socket.create_connection(address):
                    break
                time.sleep(0.1)
            yield ([program, "tui", "--url", url, "--no-boot"], daemon.pid) if daemon.poll() is None else None
        finally:
            daemon.kill()


def cronstable_paint(harness):
    """Yield the time that cronstable's TUI takes to show its jobs."""
    work = "Peer: cronstable's TUI shows 50 jobs with no history, its daemon already up"
    with cronstable(harness) as found:
        yield Result(
            work, median_cost(lambda: harness.first_paint(found[0], WORST_JOB)) if found else "could not be installed"
        )


def log_viewers(harness, log):
    """Yield the times that other log viewers take on a log. Each is tried once, since it takes many seconds."""
    word, down = SEARCH_TEXT.split()[0], "\x1b[B"
    for name, program, prepare, search, onward in (
        ("lnav", shutil.which("lnav"), "g/", f"{word}\r", "n"),  # it goes to a distant match only when told to
        ("toolong", install_peer(harness, "toolong", "tl"), f"G/{word}", down, ""),
    ):
        if program is None:
            yield Result(f"Peer: {name}", "is not installed" if name == "lnav" else "could not be installed")
            continue
        work = f"Peer: {name} shows its end"
        try:
            with harness.screen([program, str(log)]) as screen:
                yield Result(work, Cost(screen.wait_for(LAST_LINE), screen.memory()))
                work = f"Peer: {name} finds text, once it has indexed the file"
                screen.until_idle()
                screen.type(prepare)
                screen.wait_until_quiet(0.5)
                screen.press(search)
                yield Result(work, Cost(screen.wait_for(SEARCH_TEXT[9:], onward), screen.memory()))
        except TextNotShownError:
            yield Result(work, f"no answer in {TIMEOUT} s")
