"""The work that has a target for its speed.

Each function in `ROWS` is a row to choose by name. It yields its results, and its docstring is their heading.
"""

import sqlite3
import sys
import time
from contextlib import closing

from console.config.load import load_config
from console.status.board import BoardBuilder
from tests.bench import datasets, peers
from tests.bench.datasets import LAST_LINE, SEARCH_TEXT, WORST_JOB
from tests.bench.harness import Cost, median_cost, runroll_argv
from tests.bench.histories import DAY, HOUR, PastRun, PeriodicJob, json_line
from tests.bench.report import MB, Result, verdict
from tests.servers import Server

PERIOD_NAMES = {DAY: "Daily", HOUR: "Hourly"}
IDLE = 60  # seconds; the console redraws its clock and judges every job again once in each
KEY_PRESS = ("16 ms", 0.016)


def _datasets_of_fifty_jobs(harness):
    """Yield a description and a config for each way of keeping 1,000 runs of 50 jobs."""
    for period, period_name in PERIOD_NAMES.items():
        yield f"{period_name}, one SQLite ledger", datasets.shared_ledger(harness, "indexed", 50, 1000, period)
        yield f"{period_name}, a SQLite ledger each", datasets.ledger_per_job(harness, "db", 50, 1000, period)
        yield f"{period_name}, a JSON Lines ledger each", datasets.ledger_per_job(harness, "jsonl", 50, 1000, period)
        yield f"{period_name}, our own store", datasets.wrapped_jobs(harness, 50, 1000, period)


def time_status(harness, config):
    """Return the median cost of `status`."""
    return harness.command(config, "status", expected_text=WORST_JOB)


def time_paint(harness, config):
    """Return the median cost of opening the console until it shows the worst job."""
    return median_cost(lambda: harness.first_paint(runroll_argv(config), WORST_JOB))


def time_run(harness, config, job):
    """Return the median cost of `run`. Each try finds the latest slot not yet run, and must run it."""

    def query(sql):
        with closing(sqlite3.connect(config.with_name("state") / "runroll.db")) as database, database:
            return database.execute(sql, (job.name, job.latest_slot())).fetchall()

    def forget_latest_run():
        query("DELETE FROM runs WHERE job = ?1 AND started >= ?2 AND slot >= ?2")
        # The copy of the last start would show that the run was lost, and the job would not be repeated.
        (config.with_name("state") / f"locks/{job.name}.started").unlink(missing_ok=True)

    if (left := job.latest_slot() + job.period - time.time()) < 20:  # a start just before a slot is taken to be for it
        time.sleep(left + 2)
    harness.time_once(
        [*runroll_argv(config), "run", job.name], codes=(0, 3)
    )  # whatever came due since the history was made
    cost = harness.command(config, "run", job.name, codes=(0,), before=forget_latest_run)
    assert query("SELECT outcome FROM runs WHERE job = ?1 AND started >= ?2 AND slot >= ?2") == [("ok",)]
    return cost


def status(harness):
    """`status`, 50 jobs with 1,000 runs each"""
    for shape, config in _datasets_of_fifty_jobs(harness):
        yield Result(shape, time_status(harness, config), 0.5)
    yield from peers.cronstable_paint(harness)


def paint(harness):
    """The console shows the worst job, same data"""
    for shape, config in _datasets_of_fifty_jobs(harness):
        yield Result(shape, time_paint(harness, config), 1.5)


def sqlite(harness):
    """`status`, 1,000 jobs that share a SQLite ledger of 1,000,000 runs"""
    for period, period_name in PERIOD_NAMES.items():
        for form, target in (("indexed", 4), ("unindexed", 10)):
            config = datasets.shared_ledger(harness, form, 1000, 1000, period)
            yield Result(f"{period_name}, {form}", time_status(harness, config), target)


def jsonl(harness):
    """`status`, one JSON Lines ledger of 1,000,000 runs"""
    config = datasets.shared_ledger(harness, "jsonl", 50, 20_000, HOUR)
    ledger = config.with_name("runs.jsonl")
    loop = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
    plain = median_cost(lambda: harness.time_once([sys.executable, "-c", loop, ledger]))
    yield Result("`json.loads` on each line", plain)
    yield Result("First read, 50 jobs", time_status(harness, config), 0.5, ("the loop", plain.seconds))
    builder = BoardBuilder(load_config(str(config)))
    builder.refresh()

    def append_and_refresh():
        now = int(time.time())
        with ledger.open("a") as file:
            file.write(json_line(PastRun(WORST_JOB, f"{time.time_ns():x}", now, now, now, False)))
        return time_call(builder.refresh)

    yield Result("A refresh after one more run", median_cost(append_and_refresh), None, ("the loop", plain.seconds))


def time_call(function):
    """Return the cost of one call in this process."""
    began = time.perf_counter()
    function()
    return Cost(time.perf_counter() - began)


def log(harness):
    """A 1 GB log"""
    config = datasets.job_with_log(harness, 10**9)
    path = config.with_name("job.log")
    yield Result(
        "Its end, by `logs`", harness.command(config, "logs", WORST_JOB, expected_text=LAST_LINE), 1, None, 70 * MB
    )
    grep = median_cost(lambda: harness.time_once(["grep", "-F", SEARCH_TEXT, path], SEARCH_TEXT))
    against = ("`grep -F`", grep.seconds)

    def in_console(search):
        with harness.screen(runroll_argv(config)) as screen:
            screen.wait_for(WORST_JOB)
            screen.until_idle()
            screen.press("l")
            seconds = screen.wait_for("Follow")
            if search:
                screen.time_response("g", "Follow")
                screen.type(f"/{SEARCH_TEXT[:8]}")
                seconds = screen.time_response("\r", SEARCH_TEXT[9:])
            return Cost(seconds, screen.memory())

    yield Result("Its end, in the console", median_cost(lambda: in_console(False)), 1, ("50 ms", 0.05), 70 * MB)
    yield Result("Peer: `grep -F` finds text", grep)
    for how, text in (("", SEARCH_TEXT), (", in any case", SEARCH_TEXT.lower())):
        yield Result(
            f"Find by `logs --grep`{how}",
            harness.command(config, "logs", WORST_JOB, "--grep", text, expected_text=SEARCH_TEXT),
            3,
            against,
        )
    yield Result("Find in the console", median_cost(lambda: in_console(True)), 3, against)


def viewers(harness):
    """Log viewers on that log"""
    yield from peers.log_viewers(harness, datasets.job_with_log(harness, 10**9).with_name("job.log"))


def idle(harness):
    """The console left open, 50 daily jobs"""

    def words(cpu, written, memory):
        return f"{cpu:.2%} CPU, {written:,.0f} B/s, {memory / MB:.0f} MB"

    with harness.screen(runroll_argv(datasets.ledger_per_job(harness, "jsonl", 50, 1000, DAY))) as screen:
        screen.wait_for(WORST_JOB)
        cpu, written, memory = used = screen.idle(IDLE)
    targets = ("0.3%", cpu <= 0.003), ("100 B/s", written <= 100), ("55 MB", memory <= 55 * MB)
    yield Result("A JSON Lines ledger each", words(*used), verdict="; ".join(verdict(*each) for each in targets))
    work = "Peer: cronstable's TUI with its daemon"
    with peers.cronstable(harness) as found:
        if found is None:
            yield Result(work, "could not be installed")
            return
        with harness.screen(found[0]) as screen:
            screen.wait_for(WORST_JOB)
            yield Result(work, words(*screen.idle(IDLE / 4, found[1])))


def keys(harness):
    """Key press to repaint, at 160x45"""
    moves = {"a line in view": "j" * 15, "a page": ["\x1b[6~"] * 15, "a line, scrolling": "j" * 15}
    with harness.screen(runroll_argv(datasets.shared_ledger(harness, "indexed", 1000, 1000, HOUR))) as screen:
        screen.wait_for(WORST_JOB)
        for name, presses in moves.items():
            yield Result(f"1,000 jobs: {name}", Cost(screen.time_repaint(presses), screen.memory()), 1, KEY_PRESS)
    config = datasets.per_minute_job(harness, 100_000)
    long = config.with_name("long.toml")
    long.write_text(f'window = "70d"\n{config.read_text()}')
    with harness.screen(runroll_argv(long)) as screen:
        screen.wait_for(WORST_JOB)
        screen.time_response("\r", "Summary")
        screen.time_response("2", "OUTCOME")
        for name, presses in moves.items():
            yield Result(f"100,000 runs: {name}", Cost(screen.time_repaint(presses), screen.memory()), 1, KEY_PRESS)


def run(harness):
    """`run` around `true`, one of 50 jobs with 1,000 runs each"""
    config, job = datasets.wrapped_jobs(harness, 50, 1000, HOUR), PeriodicJob(WORST_JOB, HOUR)
    yield Result("No pings", time_run(harness, config, job), 0.5)
    with Server() as server:
        config.with_name("ping").write_text(server.ping_url)
        pinged = config.with_name("pinged.toml")
        pinged.write_text(
            config.read_text().replace(f"[jobs.{WORST_JOB}]\n", f'[jobs.{WORST_JOB}]\nping_url.file = "ping"\n')
        )
        yield Result("Two loopback pings", time_run(harness, pinged, job), 1.25)
        assert server.pings[-2:] == ["start", "0"]


ROWS = (status, paint, sqlite, jsonl, log, viewers, idle, keys, run)
