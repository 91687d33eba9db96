"""The work that has no target, at the usual size and far beyond it, in rows like those of `target_rows`."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

from console.config.load import load_config
from console.model.records import Outcome
from console.status.board import BoardBuilder
from tests.bench import datasets
from tests.bench.datasets import MINUTES_IN_YEAR, WORST_JOB
from tests.bench.harness import Cost, median_cost, runroll_argv
from tests.bench.histories import HOUR, MINUTE, PeriodicJob
from tests.bench.report import Result
from tests.bench.target_rows import time_call, time_paint, time_run, time_status
from tests.records.samples import write

SCALES = {1: "50 jobs", 10: "500 jobs"}
SCREENS = (  # what is opened, by which keys, and the words that show it to be there
    ("Timeline tab", "2", "Zoom in"),
    ("Heartbeats tab", "3", "PULSE"),
    ("Doctor tab", "4", "of advice"),
    ("Audit tab", "5", "sam"),
    ("Recap tab", "6", "WAS"),
    ("Jobs tab", "1", "RECENT"),
    (None, "g", ""),
    ("A job's Summary", "\r", "Summary"),
    ("A job's Runs", "2", "OUTCOME"),
    ("A job's Queue", "3", "CLAIMED"),
    ("A job's Sources", "4", "Inferred"),
    (None, "1", ""),
    ("The reset plan", "x", "Confirm"),
    (None, "\x1b", ""),
    ("The rerun plan", "r", "Confirm"),
)


def commands(harness):
    """Commands, on a mixed host. At 500 jobs the queue, manifests, audit and crontab are ten times the size too"""
    for scale, size in SCALES.items():
        config = datasets.mixed_host(harness, scale)
        for *arguments, expected_text in (
            ("status", WORST_JOB),
            ("status", "--json", WORST_JOB),
            ("status", "--since", "30d", WORST_JOB),
            ("show", WORST_JOB, "t-last"),
            ("reset", WORST_JOB, "--dry-run", "t-last"),
            ("rerun", WORST_JOB, "--dry-run", "t-last"),
            ("catchup", "--dry-run", "job-0002"),
            ("simulate", "--down", "2d", "job-0002"),
            ("doctor", "job-0002"),
            ("notify", "--dry-run", WORST_JOB),
            ("audit", "sam"),
        ):
            work = f"`{' '.join(arguments).replace(WORST_JOB, 'JOB')}`, {size}"
            yield Result(work, harness.command(config, *arguments, expected_text=expected_text))
        crontab = str(config.with_name("crontab"))
        yield Result(
            f"`discover CRONTAB`, {size}", harness.command(config, "discover", crontab, expected_text="job-0002")
        )
        yield Result(f"`reset JOB --yes`, {size}", _time_reset(harness, config))


def _time_reset(harness, config):
    """Time a reset, in a state folder of its own, so that the crash is still there for the other rows."""
    reset_config = config.with_name("reset.toml")
    reset_config.write_text(config.read_text().replace('"state"', '"reset"'))
    files = {path: path.read_bytes() for path in (config.with_name("queue.json"), config.parent / "runs/last.json")}

    def crash_again():
        shutil.rmtree(config.with_name("reset"), ignore_errors=True)
        shutil.copytree(datasets.wrapped_jobs(harness, 1, 1, HOUR).with_name("state"), config.with_name("reset"))
        for path, content in files.items():
            path.write_bytes(content)

    cost = harness.command(
        reset_config, "reset", WORST_JOB, "--yes", expected_text="t-last", codes=(0,), before=crash_again
    )
    crash_again()
    return cost


def tabs(harness):
    """The console, on that host: the first opening of each screen"""
    for scale, size in SCALES.items():
        tries = [dict(_time_each_screen(harness, datasets.mixed_host(harness, scale))) for _ in range(3)]
        for name in tries[0]:
            yield Result(f"{name}, {size}", sorted(costs[name] for costs in tries)[1])


def _time_each_screen(harness, config):
    """Open each of the console's screens in turn, and yield its name and cost."""
    with harness.screen(runroll_argv(config)) as screen:
        yield "First paint", Cost(screen.wait_for(WORST_JOB), screen.memory())
        for name, keys, text in SCREENS:
            seconds = screen.time_response(keys, text)
            if name:
                yield name, Cost(seconds, screen.memory())


def _time_refresh(config, change=lambda: None):
    """Return the median cost of refreshing the board after calling `change`."""
    builder = BoardBuilder(load_config(str(config)))
    builder.refresh()

    def measure():
        change()
        time.sleep(0.05)  # a file that has only just changed is read twice
        return time_call(builder.refresh)

    return median_cost(measure)


def manifests(harness):
    """Manifests in one folder"""
    for count in (10_000, 100_000):
        config = datasets.manifest_folder(harness, count, 1)
        one = next(config.with_name("runs").iterdir())
        yield Result(f"{count:,}: `status`", time_status(harness, config))
        yield Result(f"{count:,}: a refresh with nothing changed", _time_refresh(config))
        yield Result(f"{count:,}: a refresh with one changed", _time_refresh(config, one.touch))
    config = datasets.manifest_folder(harness, 10_000, 10_000)
    yield Result("10,000, all crashed with an entry each: `status`", time_status(harness, config))
    yield Result(
        "The same: `reset JOB --dry-run`", harness.command(config, "reset", WORST_JOB, "--dry-run", codes=(0, 3))
    )


def reset(harness):
    """Resetting 5,000 of 100,000 entries in one file"""
    entries = [
        {"id": f"t{n}", "status": "pending" if n % 20 else "processing", "title": "x" * 40} for n in range(10**5)
    ]
    for name, target in (("queue.json", 15), ("queue.jsonl", None), ("queue.db", None)):
        config = datasets.job_with_queue(harness, name)

        def refill(config=config, name=name):
            shutil.rmtree(config.with_name("state"), ignore_errors=True)
            os.utime(write(config.with_name(name), entries), (0, time.time() - HOUR))

        cost = harness.command(
            config, "reset", WORST_JOB, "--yes", expected_text="4,997 more", codes=(0,), before=refill
        )
        yield Result(f"`{name}`", cost, target)


def ledgers(harness):
    """`status`, 50 jobs that share a ledger of 1,000,000 rows, any of which could hold old trouble"""
    shapes = {
        "pids": "A pid on each run",
        "pairs": "Start and end rows with pids",
        "no-results": "No run states a success",
    }
    for shape, words in shapes.items():
        for form, kind in (("jsonl", "JSON Lines"), ("indexed", "SQLite with an index")):
            config = datasets.ledger_of_shape(harness, shape, form, 10_000 if shape == "pairs" else 20_000)
            yield Result(f"{words}, {kind}", time_status(harness, config))
    yield Result(
        "Text, by a `pattern`", time_status(harness, datasets.ledger_of_shape(harness, "plain", "txt", 20_000))
    )


def locked(harness):
    """50 jobs with a SQLite ledger each, while a writer holds one of them exclusively"""
    config = datasets.ledger_per_job(harness, "db", 50, 1000, HOUR)
    with closing(sqlite3.connect(config.with_name("job-0001.db"), isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        yield Result("`status`", time_status(harness, config))
        yield Result("The console's first paint", time_paint(harness, config))


def minutely(harness):
    """A per-minute job with a year of history"""
    config, job = datasets.per_minute_job(harness, MINUTES_IN_YEAR), PeriodicJob(WORST_JOB, MINUTE)
    sequence = config.with_name("sequence.toml")
    yield Result("`status`", time_status(harness, config))
    yield Result("`status`, from a JSON Lines ledger", time_status(harness, config.with_name("ledger.toml")))
    yield Result("`show JOB`", harness.command(config, "show", WORST_JOB, expected_text=WORST_JOB))
    yield Result("The console's first paint", time_paint(harness, config))
    yield Result("`run`", time_run(harness, config, job))
    yield Result("As a `sequence`: `status`", time_status(harness, sequence))
    ledger = config.with_name("ledger-sequence.toml")
    yield Result("As a `sequence`: `status`, from a JSON Lines ledger", time_status(harness, ledger))
    yield Result("As a `sequence`: `run`", time_run(harness, sequence, job))


def store(harness):
    """Our own store"""
    config = datasets.wrapped_jobs(harness, 50, 20_000, HOUR)
    yield Result("1,000,000 runs: `status`", time_status(harness, config))
    yield Result("1,000,000 runs: the console's first paint", time_paint(harness, config))
    yield Result("1,000,000 runs: `run`", time_run(harness, config, PeriodicJob(WORST_JOB, HOUR)))
    for outcome in (Outcome.ALREADY_DONE, Outcome.SKIPPED):
        config = datasets.job_that_never_works(harness, 50_000, outcome)
        yield Result(f"50,000 `{outcome}` in a row: `status`", time_status(harness, config))
        yield Result(f"50,000 `{outcome}` in a row: `run`", time_run(harness, config, PeriodicJob(WORST_JOB, MINUTE)))


ROWS = (commands, tabs, manifests, reset, ledgers, locked, minutely, store)
