import shlex
import sys
import tempfile
import time
from types import SimpleNamespace

import pytest

from console.host.users import find_user
from tests.backend.machine import hide_real_schedulers
from tests.tui import fixed_host
from tests.tui.morning import NOW, Morning


@pytest.fixture
def on_fixed_host(monkeypatch, tmp_path_factory):
    """Be ops on web1, whose clock has just reached NOW, in this process and in any worker that it starts."""
    clock_offset = NOW - time.time()
    fixed_host.fix_host(monkeypatch.setattr, clock_offset)
    monkeypatch.setattr("console.status.board.host_timezone", lambda: "UTC")

    python = tmp_path_factory.mktemp("bin") / "python"
    command = shlex.join([sys.executable, "-P", fixed_host.__file__, str(clock_offset)])
    python.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr("console.host.delegate.sys", SimpleNamespace(executable=str(python)))

    find_user.cache_clear()
    yield
    find_user.cache_clear()


@pytest.fixture
def web1(on_fixed_host, monkeypatch):
    """A site with no jobs yet, whose screens are the same on any machine and any day."""
    # Its path always has the same length, so that lines which hold it wrap in the same places.
    with tempfile.TemporaryDirectory(prefix="rr-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        site = Morning(folder)
        hide_real_schedulers(monkeypatch, site.folder)
        yield site
        site.close()


@pytest.fixture
def morning(web1):
    """That site with seven jobs, four of which need attention."""
    return web1.add_all()
