"""`logs`, on real files."""

import gzip
import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from console.cli.main import runroll
from console.model.errors import RunrollError, UsageError
from console.text import sanitizing
from console.text.words import iso


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    config = tmp_path / "config.toml"
    config.write_text(
        'state_dir = "state"\n[jobs.blog]\nlogs = "*.log"\nenv = { API_KEY = "hunter2hunter2" }\n'
        'ledger = "runs.jsonl"\n'
    )
    config.chmod(0o600)
    monkeypatch.setenv("RUNROLL_CONFIG", str(config))
    monkeypatch.setattr(sanitizing, "_secrets", ())


def logs(*arguments):
    return CliRunner().invoke(runroll, ["logs", "blog", *arguments], catch_exceptions=False)


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


@contextmanager
def following(*arguments):
    """Run `logs --follow`, and give a function that reads its next lines."""
    command = [sys.executable, "-m", "console", "logs", "blog", "--follow", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield lambda count: [process.stdout.readline().rstrip("\n") for _ in range(count)]
            process.send_signal(signal.SIGINT)
            assert (process.stdout.read(), process.wait()) == ("", 0)
        finally:
            process.kill()


def test_the_last_lines_are_printed(tmp_path):
    (tmp_path / "a.log").write_text("\n".join(map(str, range(100))))
    assert logs("-n", "2").stdout == "98\n99\n"
    assert logs("-n", "0").stdout == ""
    assert logs().stdout.split() == [str(number) for number in range(50, 100)]


def test_a_pipe_gets_no_escapes_and_no_secrets(tmp_path):
    append(
        tmp_path / "a.log",
        b"\x1b[31m[ERROR]\x1b[0m hunter2\x1b[1mhunter2\x1b]0;t\x07\x1bc \xff\0\xc2\x9b\xe2\x80\xae\n",
    )
    assert logs().stdout == logs("--grep", "error").stdout == "[ERROR] *** \ufffd\ufffd\ufffd\ufffd\n"


def test_a_terminal_gets_the_logs_colours_and_nothing_else(tmp_path):
    append(tmp_path / "a.log", b"\x1b[2J\x1b[31mred\n")
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-m", "console", "logs", "blog"], stdout=theirs, check=True)
    assert os.read(ours, 999) == b"\x1b[31mred\x1b[0m\r\n"
    os.close(ours)
    os.close(theirs)


def test_a_20_mb_line_counts_as_one_and_is_shortened(tmp_path):
    append(tmp_path / "a.log", b"skipped\nbefore\n" + b"x" * 20_000_000 + b"\nafter\n")
    before, long, after = logs("-n", "3").stdout.splitlines()
    assert (before, after) == ("before", "after")
    assert long == "x" * 32_753 + " [and 19,967,248 more bytes]"


def test_grep_reads_every_generation_oldest_first(tmp_path):
    for age, name in enumerate(["a.log", "a.log.1", "a.log.2.gz"]):
        data = f"hay\nNeedle {age}\n".encode()
        append(tmp_path / name, gzip.compress(data) if name.endswith("gz") else data)
        os.utime(tmp_path / name, (1e9 - age, 1e9 - age))
    assert logs("--grep", "needle").stdout == "a.log.2.gz: Needle 2\na.log.1: Needle 1\na.log: Needle 0\n"
    assert logs("--grep", "needle", "-n", "1").stdout == "a.log: Needle 0\n"
    missed = logs("--grep", "NEEDLE")
    assert (missed.exit_code, missed.stdout, missed.stderr) == (0, "", "runroll: no line matches, in 3 logs\n")


def test_a_file_that_cannot_be_read_is_reported_and_the_rest_are_searched(tmp_path):
    append(tmp_path / "a.log", b"needle\n")
    append(tmp_path / "a.log.1.gz", b"not gzip")
    os.mkfifo(tmp_path / "b.log")
    result = logs("--grep", "needle")
    assert (result.exit_code, result.stdout) == (1, "a.log: needle\n")
    assert "b.log is not a regular file" in result.stderr
    assert "a.log.1.gz is damaged" in result.stderr


def test_having_no_log_is_an_error():
    with pytest.raises(RunrollError, match="nothing matches"):
        logs()
    with pytest.raises(UsageError, match="needs some text"):
        logs("--grep", "")


def test_run_prints_a_wrapped_runs_own_file(tmp_path):
    (folder := tmp_path / "state/logs/blog").mkdir(parents=True)
    append(folder / "20260105T130000Z-r1.log", b"one\n" * 60 + b"two\n")
    append(folder / "20260105T140000Z-r2.log", b"three\n")
    assert logs().stdout == "three\n"
    assert logs("--run", "r1").stdout == "one\n" * 60 + "two\n"
    assert logs("--run", "r1", "-n", "1").stdout == logs("--run", "r1", "--grep", "t").stdout == "two\n"


def test_run_prints_a_ledger_runs_part_of_a_shared_log(tmp_path):
    starts = {f"r{days}": time.time() - days * 86400 for days in (90, 3, 1)}
    for name, start in starts.items():
        record = {"id": name, "status": "ok", "started_at": iso(start), "ended_at": iso(start + 9)}
        append(tmp_path / "runs.jsonl", f"{json.dumps(record)}\n".encode())
        append(tmp_path / "a.log", f"{iso(start + 1)} {name}\n  detail\n".encode())
    for name, start in starts.items():
        assert logs("--run", name).stdout == f"{iso(start + 1)} {name}\n  detail\n"
    with pytest.raises(UsageError, match="has no run r7"):
        logs("--run", "r7")


def test_follow_crosses_rename_truncation_and_a_new_file(tmp_path):
    path = tmp_path / "a.log"
    append(path, b"old\none\nkey hunter2")
    with following("-n", "2") as read:
        assert read(1) == ["one"]
        append(path, b"hunter2\n")
        assert read(1) == ["key ***"]
        append(path.rename(tmp_path / "a-1.log"), b"late\n")
        append(path, b"new\n")
        assert read(3) == ["late", "--- the log was rotated here ---", "new"]
        path.rename(tmp_path / "a-new.log")
        append(path, b"newer\n")
        assert read(2) == ["--- the log was rotated here ---", "newer"]
        path.write_text("regrown past the old end\n")
        assert read(2) == ["--- the log was truncated here ---", "regrown past the old end"]
        append(tmp_path / "b.log", b"another file\n")
        assert read(1) == ["another file"]


def test_follow_with_grep_prints_only_matches(tmp_path):
    append(tmp_path / "a.log", b"needle 1\nhay\n")
    with following("--grep", "needle") as read:
        assert read(1) == ["needle 1"]
        append(tmp_path / "a.log", b"hay\nneedle 2\n")
        assert read(1) == ["needle 2"]
