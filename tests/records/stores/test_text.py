"""Plain text logs, read by their phrases."""

import gzip
import os
import random
import subprocess
import time

import pytest

from console.model.job import Phrases, Source
from console.model.records import TimeWindow
from console.records.reader import SourceReader
from console.records.text_logs import lines, log_file
from tests.records.samples import ALL, T0, at, minutes, outcomes, read_runs, refusal
from tests.support import ago, daily, daily_slot, utc

PHRASES = Phrases(start=("Starting backup",), ok=("Backup done",), failed=("error",))
NO_START = Phrases(ok=PHRASES.ok, failed=PHRASES.failed)
DAY = 1440


def log(path, *rows):
    """Write a log in which each row is a line, or a minute and a line."""
    path.write_text("".join(f"{row}\n" if isinstance(row, str) else f"{at(row[0])} {row[1]}\n" for row in rows))
    os.utime(path, (T0 + 30 * 86400,) * 2)
    return path


def runs_of(tmp_path, phrases, *rows, **settings):
    return outcomes(read_runs(log(tmp_path / "job.log", *rows), phrases=phrases, **settings))


@pytest.mark.parametrize(
    "format",
    [
        "+%a %b %e %H:%M:%S %Z %Y",
        "+%a %d %b %Y %r %Z",
        "+%a %b %e %r %Z %Y",
        "+%a %e %b %H:%M:%S %Z %Y",
        "-R",
        "-Iseconds",
        "-Ins",
        "--rfc-3339=seconds",
        "+%F %T",
        "+%F %R",
        "+%F %r",
        "+%F_%H-%M-%S",
        "+%F-%H%M%S",
        "+%Y%m%d-%H%M%S",
        "+%Y%m%d %T",
        "+%Y%m%d%H%M%S",
        "+%Y.%m.%d %T",
        "+%b %e %T",
        "+%B %d, %Y %T",
        "+%d-%b-%Y %T",
    ],
)
@pytest.mark.parametrize("line", ["{} Backup done", "[{}] Backup done", "=== Backup done at {} ===", "{}\nBackup done"])
def test_each_spelling_that_date_prints_is_read_wherever_it_stands(tmp_path, format, line):
    if subprocess.run(["date", "-d", "@0"], capture_output=True).returncode:
        pytest.skip("needs GNU date")
    command = ["date", "-d", f"@{T0 + 6 * 3600}", format]
    stamp = subprocess.check_output(command, text=True, env={**os.environ, "TZ": "UTC", "LC_ALL": "C"}).strip()
    assert runs_of(tmp_path, NO_START, line.format(stamp)) == [(360, "ok")]


@pytest.mark.parametrize(
    "stamp",
    ["Mo 4. Jan 09:00:00 CET 2027", "lun. 04 janv. 2027 09:00:00 CET", "lun 04 ene 2027 09:00:00 CET", str(T0)],
)
def test_date_in_other_languages(tmp_path, stamp):
    assert runs_of(tmp_path, NO_START, f"{stamp} Backup done") == [(0, "ok")]


def test_a_day_and_month_are_not_guessed(tmp_path):
    path = log(tmp_path / "job.log", "04/01/2027 08:00:00 Starting backup", "04/01/2027 08:01:00 Backup done")
    assert "time_format" in refusal(read_runs(path, phrases=PHRASES))
    assert outcomes(read_runs(path, phrases=PHRASES, time_format="%d/%m/%Y %H:%M:%S")) == [(0, "ok")]


@pytest.mark.parametrize("phrases", [PHRASES, NO_START])
def test_a_failure_outranks_the_usual_last_line_and_a_run_with_no_result_has_failed(tmp_path, phrases):
    rows = [(0, "Starting backup"), (5, "Backup done"), (6, "tidying")]
    rows += [(DAY, "Starting backup"), (DAY + 1, "rsync ERROR: disk full"), (DAY + 90, "Backup done")]
    rows += [(2 * DAY, "Starting backup"), "Killed", (3 * DAY, "Starting backup"), (3 * DAY + 150, "backup  DONE")]
    rows += [(4 * DAY, "Starting backup")]
    reading = read_runs(log(tmp_path / "job.log", *rows), phrases=phrases)
    assert [outcome for _, outcome in outcomes(reading)] == ["ok", "failed", "failed", "ok", "running"]
    assert [(run.duration, run.reason) for run in reading.items[:3]] == [
        (300, "Backup done"),
        (5400, "rsync ERROR: disk full"),
        (None, 'it never printed "Backup done"'),
    ]


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("complete, 0 errors", "ok"),
        ("complete: errors=0 files=3", "ok"),
        ("complete with no errors", "ok"),
        ("\x1b[32mcomplete\x1b[0m", "ok"),
        ("complete, 10 errors", "failed"),
        ("complete, errors: 0.5%", "failed"),
        ("complete. Error: 0 files copied", "failed"),
        ("ValueError: x", "failed"),
        ("incomplete", "running"),
        ("did not complete", "running"),
    ],
)
def test_a_phrase_that_is_denied_does_not_count(tmp_path, line, outcome):
    phrases = Phrases(("begin",), ("complete",), ("error",))
    assert runs_of(tmp_path, phrases, (0, "begin"), (1, line)) == [(0, outcome)]


@pytest.mark.parametrize("newline", ["\r", "\r\n"])
def test_any_line_ending_will_do(tmp_path, newline):
    (tmp_path / "job.log").write_bytes(f"\ufeff{at(0)} error{newline}{at(5)} Backup done{newline}".encode())
    assert outcomes(read_runs(tmp_path / "job.log", phrases=NO_START)) == [(0, "failed"), (5, "ok")]


@pytest.mark.parametrize("error", ["pg_dump: error: no route", (DAY - 4, "error: no route")])
def test_an_error_above_a_runs_only_usual_line_is_that_runs(tmp_path, error):
    rows = [(0, "Backup done"), error, (DAY, "Backup done"), (2 * DAY, "Backup done")]
    assert [outcome for _, outcome in runs_of(tmp_path, NO_START, *rows)] == ["ok", "failed", "ok"]
    assert runs_of(tmp_path, NO_START, *rows[:2])[-1][1] == "failed"


def test_a_line_for_each_run_needs_no_start(tmp_path):
    rows = [(0, "Backup done"), (1, "error: no route"), (2, "Backup done"), (3, "Backup done")]
    assert runs_of(tmp_path, NO_START, *rows) == [(0, "ok"), (1, "failed"), (2, "ok"), (3, "ok")]


def test_with_no_phrase_for_success_a_run_only_ran(tmp_path):
    rows = [(0, "Starting backup"), (1, "copying"), (DAY, "Starting backup")]
    for phrases in (Phrases(), Phrases(start=PHRASES.start)):
        assert runs_of(tmp_path, phrases, *rows) == [(0, "ran"), (DAY, "ran")]


@pytest.mark.parametrize("order", [1, -1])
def test_a_start_with_no_stamp_takes_the_one_beside_it(tmp_path, order):
    rows = [row for day in range(3) for row in (*[at(day * DAY), "Starting backup"][::order], "Backup done")]
    assert runs_of(tmp_path, PHRASES, *rows) == [(0, "ok"), (DAY, "ok"), (2 * DAY, "ok")]


def test_a_time_that_a_line_only_speaks_of_is_not_its_stamp(tmp_path):
    rows = [(0, "Starting backup"), f"-rw-r--r-- root 1024 {at(2 * DAY)} a", f"Next run at {at(DAY)}", "Backup done"]
    (run,) = read_runs(log(tmp_path / "job.log", *rows), phrases=NO_START).items
    assert (minutes(run.started), run.outcome) == (0, "ok")


def test_runs_in_a_repeated_hour_keep_their_order(tmp_path):
    rows = ["2026-10-25 02:45:00 Backup done", "2026-10-25 02:15:00 error"]
    assert [outcome for _, outcome in runs_of(tmp_path, NO_START, *rows, timezone="Europe/Berlin")] == ["ok", "failed"]


def test_a_log_with_none_of_the_phrases_is_refused(tmp_path):
    assert "any of `phrases`" in refusal(read_runs(log(tmp_path / "job.log", (0, "x")), phrases=PHRASES))


@pytest.mark.parametrize("phrases", [PHRASES, NO_START])
@pytest.mark.parametrize(
    ("last_lines", "outcome"),
    [
        (["Starting backup", "Backup done", "-----"], "ok"),
        (["Starting backup", "error", "Backup done"], "failed"),
        (["sh: backup: not found"], "running"),
    ],
)
def test_a_log_with_no_stamps_gives_its_last_run_at_its_mtime(tmp_path, phrases, last_lines, outcome):
    reading = read_runs(log(tmp_path / "job.log", "Starting backup", "Backup done", *last_lines), phrases=phrases)
    assert (outcomes(reading), reading.latest_only) == ([(30 * DAY, outcome)], True)


def test_rotated_logs_are_read_and_a_run_may_span_two(tmp_path):
    older = log(tmp_path / "older", (0, "Starting backup"), (1, "Backup done"))
    (tmp_path / "job.log.2.gz").write_bytes(gzip.compress(older.read_bytes()))
    os.utime(tmp_path / "job.log.2.gz", (T0,) * 2)
    os.utime(log(tmp_path / "job.log.1", (DAY, "Starting backup")), (T0 + 86400,) * 2)
    assert runs_of(tmp_path, PHRASES, (DAY + 1, "copying"), (DAY + 2, "error")) == [(0, "ok"), (DAY, "failed")]


@pytest.mark.parametrize("phrases", [PHRASES, NO_START])
def test_reading_a_growing_log_from_its_end_gives_what_reading_it_all_would(tmp_path, monkeypatch, phrases):
    rng, text = random.Random(5), ""
    for run in range(150):
        end = rng.choice(["Backup done"] * 3 + ["error", "Killed"])
        steps = ["Starting backup", *["copying"] * rng.randrange(9), end]
        text += "".join(f"{at(run * 60 + step / 10)} {line}\n" for step, line in enumerate(steps))
    path, reader, window = tmp_path / "job.log", SourceReader(), TimeWindow(T0 + 140 * 3600, keep=3)
    source = Source("ledger", str(path), phrases=phrases)
    for size in sorted(rng.sample(range(100, len(text)), 25)) + [len(text)]:  # noqa: RUF005
        with open(path, "a") as file:
            file.write(text[file.tell() : size])
        expected = SourceReader().runs(source, "blog", window)
        with monkeypatch.context() as patch:
            patch.setattr(log_file, "FIRST_SPAN", 400)
            patch.setattr(log_file, "BLOCK", 333)
            reader.begin()
            reading = reader.runs(source, "blog", window)
        assert (outcomes(reading), reading.first) == (outcomes(expected), T0)
    assert len(reader.runs(source, "blog", ALL).items) == 150


@pytest.mark.parametrize("phrases", [PHRASES, NO_START])
def test_few_lines_of_a_large_log_are_decoded(tmp_path, monkeypatch, phrases):
    chatter = "".join(f"{{0}} copied file {number}\n" for number in range(2000))
    run = "{0} Starting backup\n" + chatter + "{0} Backup done\n"
    path = tmp_path / "job.log"
    path.write_text("".join(run.replace("{0}", at(-day * DAY)) for day in range(100, 0, -1)))
    decoded, read = [], lines.LineScanner.read
    monkeypatch.setattr(lines.LineScanner, "read", lambda *arguments: decoded.append(1) or read(*arguments))
    reading = read_runs(path, span=TimeWindow(T0 - 86400, keep=5), phrases=phrases)
    assert (len(outcomes(reading)), minutes(reading.first)) == (5, -100 * DAY)
    assert len(decoded) < 500


def test_a_real_script_is_judged_from_its_log(site):
    site.write("job.log", f"{utc(daily_slot(1))} Starting backup\n{utc(daily_slot(1) + 9)} Backup done\n")
    ledger = 'ledger = { path = "job.log", phrases = { start = "Starting backup", ok = ["done"], failed = ["error"] } }'
    site.configure(f'[jobs.job]\nschedule = "{daily()}"\n{ledger}')
    assert site.job()["state"] == "missed"
    script = 'exec >>job.log 2>&1; echo "Starting backup at $(date)"; echo "$1"; echo "Backup done"'
    subprocess.run(["sh", "-c", script, "sh", "tar: Error is not recoverable"], cwd=site.folder, check=True)
    assert "tar: Error is not recoverable" in site.job()["reason"]
    time.sleep(1)
    subprocess.run(["sh", "-c", script, "sh", "copied"], cwd=site.folder, check=True)
    assert site.open_kinds() == []


@pytest.mark.parametrize("line", ["warning: disk full", "ok", "none"])
def test_a_phrase_for_failure_counts_whatever_its_words_seem_to_mean(tmp_path, line):
    assert runs_of(tmp_path, Phrases(failed=(line,)), (0, line)) == [(0, "failed")]


def test_a_later_run_with_no_failure_closes_one_where_only_failures_are_named(site):
    site.write("job.log", f"{ago(7200)} begin\n{ago(7100)} error: full\n")
    site.configure('[jobs.job]\nledger = { path = "job.log", phrases = { start = "begin", failed = "error" } }')
    assert site.open_kinds() == ["failed"]
    site.write("job.log", site.read("job.log") + f"{ago(3600)} begin\n{ago(3500)} copied\n")
    assert site.open_kinds() == []


@pytest.mark.parametrize(
    ("settings", "mistake"),
    [
        ("phrases = { good = 'x' }", "unknown key"),
        ("phrases = { ok = ' ' }", "phrases.ok"),
        ("phrases = { ok = 'x' }, pattern = '(?P<at>.*)'", "pattern"),
        ("phrases = { ok = 'x' }, format = 'csv'", "format"),
        ("format = 'text'", "needs"),
    ],
)
def test_a_mistake_in_phrases_is_named(site, settings, mistake):
    done = site.configure(f'[jobs.job]\nledger = {{ path = "job.log", {settings} }}').run("status")
    assert (done.returncode, mistake in done.stderr) == (2, True)


@pytest.mark.parametrize("phrases", [PHRASES, NO_START])
@pytest.mark.parametrize(("line", "outcome"), [("error: no disk", "failed"), ("copying", "ok")])
@pytest.mark.parametrize("window", [ALL, TimeWindow(T0 + 3600, keep=1)])
def test_a_run_that_spans_a_rotation_is_one_run(tmp_path, phrases, line, outcome, window):
    log(tmp_path / "job.log.1", (0, "Starting backup"), (1, line))
    path, reader = log(tmp_path / "job.log"), SourceReader()
    source = Source("ledger", str(path), phrases=phrases)
    reader.runs(source, "job", window)
    with open(path, "a") as file:
        file.write(f"{at(2)} Backup done\n")
    reader.begin()
    assert outcomes(reader.runs(source, "job", window)) == [(0, outcome)]
    assert outcomes(read_runs(path, span=window, phrases=phrases)) == [(0, outcome)]


def test_logs_that_a_glob_matches_are_not_joined(tmp_path):
    log(tmp_path / "job-20270104.log", (0, "copying"), (1, "error"))
    log(tmp_path / "job-20270105.log", (60, "Backup done"))
    assert [run.outcome for run in read_runs(tmp_path / "job-*.log", phrases=NO_START).items] == ["failed", "ok"]
