"""All the rest, at the usual size and far beyond it, so that no slow corner goes untimed."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

from console.config.load import load_config
from console.model.records import Outcome
from console.status.board import BoardBuilder
from tests.bench import scenes
from tests.bench.histories import HOUR, MINUTE, Series
from tests.bench.lab import Cost, runroll, typical
from tests.bench.report import Result
from tests.bench.scenes import WORST, YEAR
from tests.bench.targets import time_call, time_paint, time_run, time_status
from tests.records.samples import write

SCALES = {1: "50 jobs", 10: "500 jobs"}
VISITS = (  # what is opened, by which keys, and the words that show it to be there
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


def commands(lab):
    """Commands, on a mixed host. At 500 jobs the queue, manifests, audit and crontab are ten times the size too"""
    for scale, size in SCALES.items():
        config = scenes.office(lab, scale)
        for *arguments, says in (
            ("status", WORST),
            ("status", "--json", WORST),
            ("status", "--since", "30d", WORST),
            ("show", WORST, "t-last"),
            ("reset", WORST, "--dry-run", "t-last"),
            ("rerun", WORST, "--dry-run", "t-last"),
            ("catchup", "--dry-run", "job-0002"),
            ("simulate", "--down", "2d", "job-0002"),
            ("doctor", "job-0002"),
            ("notify", "--dry-run", WORST),
            ("audit", "sam"),
        ):
            work = f"`{' '.join(arguments).replace(WORST, 'JOB')}`, {size}"
            yield Result(work, lab.command(config, *arguments, says=says))
        crontab = str(config.with_name("crontab"))
        yield Result(f"`discover CRONTAB`, {size}", lab.command(config, "discover", crontab, says="job-0002"))
        yield Result(f"`reset JOB --yes`, {size}", _time_reset(lab, config))


def _time_reset(lab, config):
    """With a store of its own, so that the crash is still there for the other rows."""
    apart = config.with_name("reset.toml")
    apart.write_text(config.read_text().replace('"state"', '"reset"'))
    files = {path: path.read_bytes() for path in (config.with_name("queue.json"), config.parent / "runs/last.json")}

    def crash_again():
        shutil.rmtree(config.with_name("reset"), ignore_errors=True)
        shutil.copytree(scenes.wrapped(lab, 1, 1, HOUR).with_name("state"), config.with_name("reset"))
        for path, content in files.items():
            path.write_bytes(content)

    cost = lab.command(apart, "reset", WORST, "--yes", says="t-last", codes=(0,), before=crash_again)
    crash_again()
    return cost


def tabs(lab):
    """The console, on that host: the first opening of each screen"""
    for scale, size in SCALES.items():
        tours = [dict(_tour(lab, scenes.office(lab, scale))) for _ in range(3)]
        for name in tours[0]:
            yield Result(f"{name}, {size}", sorted(tour[name] for tour in tours)[1])


def _tour(lab, config):
    with lab.screen(runroll(config)) as screen:
        yield "First paint", Cost(screen.wait_for(WORST), screen.memory())
        for name, keys, text in VISITS:
            seconds = screen.answer(keys, text)
            if name:
                yield name, Cost(seconds, screen.memory())


def _time_refresh(config, change=lambda: None):
    watcher = BoardBuilder(load_config(str(config)))
    watcher.refresh()

    def measure():
        change()
        time.sleep(0.05)  # a file that has only just changed is read twice
        return time_call(watcher.refresh)

    return typical(measure)


def manifests(lab):
    """Manifests in one folder"""
    for count in (10_000, 100_000):
        config = scenes.manifests(lab, count, 1)
        one = next(config.with_name("runs").iterdir())
        yield Result(f"{count:,}: `status`", time_status(lab, config))
        yield Result(f"{count:,}: a refresh with nothing changed", _time_refresh(config))
        yield Result(f"{count:,}: a refresh with one changed", _time_refresh(config, one.touch))
    config = scenes.manifests(lab, 10_000, 10_000)
    yield Result("10,000, all crashed with an entry each: `status`", time_status(lab, config))
    yield Result("The same: `reset JOB --dry-run`", lab.command(config, "reset", WORST, "--dry-run", codes=(0, 3)))


def reset(lab):
    """Resetting 5,000 of 100,000 entries in one file"""
    entries = [
        {"id": f"t{n}", "status": "pending" if n % 20 else "processing", "title": "x" * 40} for n in range(10**5)
    ]
    for name, target in (("queue.json", 15), ("queue.jsonl", None), ("queue.db", None)):
        config = scenes.queued(lab, name)

        def refill(config=config, name=name):
            shutil.rmtree(config.with_name("state"), ignore_errors=True)
            os.utime(write(config.with_name(name), entries), (0, time.time() - HOUR))

        cost = lab.command(config, "reset", WORST, "--yes", says="4,997 more", codes=(0,), before=refill)
        yield Result(f"`{name}`", cost, target)


def ledgers(lab):
    """`status`, 50 jobs that share a ledger of 1,000,000 rows, any of which could hold old trouble"""
    shapes = {
        "pids": "A pid on each run",
        "pairs": "Start and end rows with pids",
        "no-results": "No run states a success",
    }
    for shape, words in shapes.items():
        for form, kind in (("jsonl", "JSON Lines"), ("indexed", "SQLite with an index")):
            config = scenes.unusual(lab, shape, form, 10_000 if shape == "pairs" else 20_000)
            yield Result(f"{words}, {kind}", time_status(lab, config))
    yield Result("Text, by a `pattern`", time_status(lab, scenes.unusual(lab, "plain", "txt", 20_000)))


def locked(lab):
    """50 jobs with a SQLite ledger each, while a writer holds one of them exclusively"""
    config = scenes.apart(lab, "db", 50, 1000, HOUR)
    with closing(sqlite3.connect(config.with_name("job-0001.db"), isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        yield Result("`status`", time_status(lab, config))
        yield Result("The console's first paint", time_paint(lab, config))


def minutely(lab):
    """A per-minute job with a year of history"""
    config, job = scenes.minutely(lab, YEAR), Series(WORST, MINUTE)
    sequence = config.with_name("sequence.toml")
    yield Result("`status`", time_status(lab, config))
    yield Result("`status`, from a JSON Lines ledger", time_status(lab, config.with_name("ledger.toml")))
    yield Result("`show JOB`", lab.command(config, "show", WORST, says=WORST))
    yield Result("The console's first paint", time_paint(lab, config))
    yield Result("`run`", time_run(lab, config, job))
    yield Result("As a `sequence`: `status`", time_status(lab, sequence))
    ledger = config.with_name("ledger-sequence.toml")
    yield Result("As a `sequence`: `status`, from a JSON Lines ledger", time_status(lab, ledger))
    yield Result("As a `sequence`: `run`", time_run(lab, sequence, job))


def store(lab):
    """Our own store"""
    config = scenes.wrapped(lab, 50, 20_000, HOUR)
    yield Result("1,000,000 runs: `status`", time_status(lab, config))
    yield Result("1,000,000 runs: the console's first paint", time_paint(lab, config))
    yield Result("1,000,000 runs: `run`", time_run(lab, config, Series(WORST, HOUR)))
    for outcome in (Outcome.ALREADY_DONE, Outcome.SKIPPED):
        config = scenes.idling(lab, 50_000, outcome)
        yield Result(f"50,000 `{outcome}` in a row: `status`", time_status(lab, config))
        yield Result(f"50,000 `{outcome}` in a row: `run`", time_run(lab, config, Series(WORST, MINUTE)))


ROWS = (commands, tabs, manifests, reset, ledgers, locked, minutely, store)
