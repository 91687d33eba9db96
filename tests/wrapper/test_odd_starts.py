"""The wrapper started in ways that a shell would not start it."""

import ast
import errno
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

import console
from console.wrapper.run import Wrapper
from tests.support import daily


def configure_job(site, settings):
    return site.configure(f'[jobs.job]\nschedule = "{daily()}"\n{settings}')


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("action", [("run", "job"), ("rerun", "job", "--yes", "--wait")])
def test_closed_streams_change_nothing(site, closed, action):
    configure_job(site, 'command = "cat && echo out && echo err >&2"')
    done = subprocess.run(["sh", "-c", f'"$@" {closed}', "sh", *site.command(*action)], capture_output=True)
    assert (done.returncode, site.read(site.report().last_run.log)) == (0, "out\nerr\n"), done.stderr


def test_with_stdin_closed_a_plan_is_printed_and_refused(site):
    command = configure_job(site, 'command = "true"').command("rerun", "job")
    done = subprocess.run(["sh", "-c", '"$@" <&-', "sh", *command], capture_output=True)
    assert (done.returncode, done.stderr) == (3, b"")


def test_a_parent_that_ignores_its_children_does_not_make_every_probe_hold(site):
    configure_job(site, 'command = "touch out"\ndone_when = { command = "test -e out" }')
    site.run("run", "job", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert site.report().last_run.outcome == "ok"


def test_a_host_that_is_out_of_processes_gives_a_failure_that_is_safe_to_try_again(site):
    config = configure_job(site, 'command = "true"').config()
    with patch("os.fork", side_effect=BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")):
        assert Wrapper(config, config.job("job"), os.environ).run() == 126
    assert site.report().last_run.reason == "can't start a process: Resource temporarily unavailable"
    assert site.run("run", "job").returncode == 0


def test_a_job_that_calls_itself_is_stopped_even_with_no_lock_to_stop_it(site):
    command = f"echo x >> depth; test $(wc -l < depth) -gt 3 || {shlex.join(site.command('run', 'job'))}"
    configure_job(site, f'command = "{command}"\nsafety = "idempotent"').write(
        "state", "a file, where a folder should be"
    )
    assert (site.run("run", "job").returncode, site.read("depth")) == (2, "x\n")


def test_all_that_is_imported_late_is_loaded_before_root_becomes_another_user():
    script = "import sys, console.host.users as users; users.load_everything_needed_later(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    package, late = Path(console.__file__).parent, set()
    for name in loaded:
        source = package.parent / (name.replace(".", os.sep) + ".py")
        for node in ast.walk(ast.parse(source.read_text())) if name.startswith("console.") and source.exists() else ():
            late |= {alias.name for alias in node.names} if isinstance(node, ast.Import) else set()
            late |= {node.module} if isinstance(node, ast.ImportFrom) else set()
    assert late - loaded == set()
