"""Several hosts over a real sshd on loopback. They share this machine's cores, for the peer as for us."""

import os
import shlex
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from console.backend.connect import connect
from console.config.load import load_config
from tests.backend.sshd import Sshd, find_program
from tests.bench import datasets
from tests.bench.datasets import WORST_JOB
from tests.bench.harness import median_cost, runroll_argv
from tests.bench.histories import HOUR
from tests.bench.report import Result, verdict
from tests.bench.target_rows import time_call

HOSTS = int(os.environ.get("BENCH_HOSTS", "30"))  # fewer, to try the row out


def fleet(harness):
    """`status` and a refresh over SSH, each host with 50 hourly jobs"""
    remote = datasets.ledger_per_job(harness, "jsonl", 50, 1000, HOUR)
    bytecode = f"PYTHONPYCACHEPREFIX={harness.environment['PYTHONPYCACHEPREFIX']}"
    command = shlex.join(["env", bytecode, *runroll_argv(remote)])
    names = [f"host{number}" for number in range(HOSTS)]
    with TemporaryDirectory() as folder, closing(Sshd(folder, "MaxStartups 100")) as sshd:
        config = Path(folder, "config.toml")
        config.write_text(f'state_dir = "state"\n{sshd.fleet_config({name: {"command": command} for name in names})}')
        peer = _parallel_ssh(harness, sshd, names, f"{command} status --json; true")
        yield Result(f"Peer: `parallel-ssh` runs `status --json` on {HOSTS} hosts", peer)
        against = ("parallel-ssh", peer.seconds)
        first = harness.command(config, "status", "--json", expected_text=f"{names[-1]}:{WORST_JOB}")
        yield Result(f"`status --json`, {HOSTS} hosts", first, 1.1, against)
        yield from _refreshes(load_config(str(config)), against)


def _parallel_ssh(harness, sshd, names, command):
    """Return the cost of running a command on every host with Debian's parallel-ssh."""
    path, _ = find_program("parallel-ssh", ("pssh",))
    libraries = Path(path).parents[1] / "lib/python3/dist-packages"
    ssh_folder = os.path.dirname(find_program("ssh")[0])
    variables = [f"PYTHONPATH={libraries}", f"PATH={ssh_folder}:{os.environ['PATH']}"]
    options = ["-i", "-t", "0", "-x", f"-F {sshd.config}", "-H", " ".join(names)]
    argv = ["/usr/bin/env", *variables, sys.executable, "-W", "ignore", path, *options, command]
    return median_cost(lambda: harness.time_once(argv, WORST_JOB, codes=(0,)))


def _refreshes(config, against):
    """Yield the time and the bytes of a refresh in which nothing has changed, until every host has answered."""
    with closing(connect(config)) as backend:
        assert all(host.has_answered for host in backend.board().hosts)
        yield Result("A refresh, on the open connections", median_cost(lambda: time_call(backend.board)), 0.1, against)
        before = _bytes_through_ssh()
        backend.board()
        each = (_bytes_through_ssh() - before) / HOSTS
    yield Result("Sent and received for each host", f"{each:,.0f} B", verdict=verdict("Under 1 KB", each < 1000))


def _bytes_through_ssh():
    """Return how much our ssh processes have written, which is each call once encrypted, and each answer."""
    return sum(child.io_counters().write_chars for child in psutil.Process().children() if child.name() == "ssh")


ROWS = (fleet,)
