import time

import pytest

from console.logs import journal
from console.logs.journal import CommandLog
from console.logs.lines import read_lines
from console.logs.log import LogError


def shell(script, **options):
    return CommandLog(["/bin/sh", "-c", script], {"PATH": "/usr/bin:/bin"}, **options)


def texts(log):
    return [line.text for line in read_lines(log, 0)]


def test_only_the_latest_output_is_held(monkeypatch):
    monkeypatch.setattr(journal, "MAX_BUFFER_SIZE", 400_000)
    with shell("seq 100000") as log:
        log.measure()
        lines = texts(log)
    assert lines == [str(number) for number in range(100_001 - len(lines), 100_001)]
    assert 40_000 < len(lines) < 70_000
    assert "only the last part" in log.problem


def test_a_command_that_follows_is_read_as_it_prints(tmp_path):
    with shell(f"echo one; until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo two", live=True) as log:
        while not log.end:
            log.measure()
        assert texts(log) == ["one"]
        (tmp_path / "go").touch()
        while not log.poll():
            time.sleep(0.01)
        assert texts(log) == ["one", "two"]


def test_a_failure_is_not_an_empty_log():
    with shell("echo no permission >&2; exit 1") as log, pytest.raises(LogError, match="failed: no permission"):
        log.measure()
    with pytest.raises(LogError, match="can't run"):
        CommandLog(["/no/such/program"], {})
