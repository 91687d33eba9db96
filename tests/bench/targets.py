"""The work that has a target. Each function is one row to choose by name, and yields its results."""

import sqlite3
import sys
import time
from contextlib import closing

from console.config.load import load_config
from console.status.board import BoardBuilder
from tests.bench import peers, scenes
from tests.bench.histories import DAY, HOUR, Row, Series, json_line
from tests.bench.lab import Cost, runroll, typical
from tests.bench.report import MB, Result, verdict
from tests.bench.scenes import LAST_WORDS, NEEDLE, WORST
from tests.servers import Server

OFTEN = {DAY: "Daily", HOUR: "Hourly"}
IDLE = 60  # seconds; the console redraws its clock and judges every job again once in each
KEY_PRESS = ("16 ms", 0.016)


def _fifty(lab):
    for period, often in OFTEN.items():
        yield f"{often}, one SQLite ledger", scenes.shared(lab, "indexed", 50, 1000, period)
        yield f"{often}, a SQLite ledger each", scenes.apart(lab, "db", 50, 1000, period)
        yield f"{often}, a JSON Lines ledger each", scenes.apart(lab, "jsonl", 50, 1000, period)
        yield f"{often}, our own store", scenes.wrapped(lab, 50, 1000, period)


def time_status(lab, config):
    return lab.command(config, "status", says=WORST)


def time_paint(lab, config):
    return typical(lambda: lab.first_paint(runroll(config), WORST))


def time_run(lab, config, job):
    """Each try finds the latest slot not yet run, and must run it."""

    def query(sql):
        with closing(sqlite3.connect(config.with_name("state") / "runroll.db")) as database, database:
            return database.execute(sql, (job.name, job.latest())).fetchall()

    if (left := job.latest() + job.period - time.time()) < 20:  # a start just before a slot is taken to be for it
        time.sleep(left + 2)
    lab.once([*runroll(config), "run", job.name], codes=(0, 3))  # whatever came due since the history was made
    forget = "DELETE FROM runs WHERE job = ?1 AND started >= ?2 AND slot >= ?2"
    cost = lab.command(config, "run", job.name, codes=(0,), before=lambda: query(forget))
    assert query("SELECT outcome FROM runs WHERE job = ?1 AND started >= ?2 AND slot >= ?2") == [("ok",)]
    return cost


def status(lab):
    """`status`, 50 jobs with 1,000 runs each"""
    for shape, config in _fifty(lab):
        yield Result(shape, time_status(lab, config), 0.5)
    yield from peers.cronstable_paint(lab)


def paint(lab):
    """The console shows the worst job, same data"""
    for shape, config in _fifty(lab):
        yield Result(shape, time_paint(lab, config), 1.5)


def sqlite(lab):
    """`status`, 1,000 jobs that share a SQLite ledger of 1,000,000 runs"""
    for period, often in OFTEN.items():
        for form, target in (("indexed", 4), ("unindexed", 10)):
            config = scenes.shared(lab, form, 1000, 1000, period)
            yield Result(f"{often}, {form}", time_status(lab, config), target)


def jsonl(lab):
    """`status`, one JSON Lines ledger of 1,000,000 runs"""
    config = scenes.shared(lab, "jsonl", 50, 20_000, HOUR)
    ledger = config.with_name("runs.jsonl")
    loop = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
    plain = typical(lambda: lab.once([sys.executable, "-c", loop, ledger]))
    yield Result("`json.loads` on each line", plain)
    yield Result("First read, 50 jobs", time_status(lab, config), 0.5, ("the loop", plain.seconds))
    watcher = BoardBuilder(load_config(str(config)))
    watcher.refresh()

    def append_and_refresh():
        now = int(time.time())
        with ledger.open("a") as file:
            file.write(json_line(Row(WORST, f"{time.time_ns():x}", now, now, now, False)))
        return time_call(watcher.refresh)

    yield Result("A refresh after one more run", typical(append_and_refresh), None, ("the loop", plain.seconds))


def time_call(function):
    began = time.perf_counter()
    function()
    return Cost(time.perf_counter() - began)


def log(lab):
    """A 1 GB log"""
    config = scenes.logged(lab, 10**9)
    path = config.with_name("job.log")
    yield Result("Its end, by `logs`", lab.command(config, "logs", WORST, says=LAST_WORDS), 1, None, 70 * MB)
    grep = typical(lambda: lab.once(["grep", "-F", NEEDLE, path], NEEDLE))
    against = ("`grep -F`", grep.seconds)

    def in_console(search):
        with lab.screen(runroll(config)) as screen:
            screen.wait_for(WORST)
            screen.until_idle()
            screen.press("l")
            seconds = screen.wait_for("Follow")
            if search:
                screen.answer("g", "Follow")
                screen.type(f"/{NEEDLE[:8]}")
                seconds = screen.answer("\r", NEEDLE[9:])
            return Cost(seconds, screen.memory())

    yield Result("Its end, in the console", typical(lambda: in_console(False)), 1, ("50 ms", 0.05), 70 * MB)
    yield Result("Peer: `grep -F` finds text", grep)
    for how, text in (("", NEEDLE), (", in any case", NEEDLE.lower())):
        yield Result(
            f"Find by `logs --grep`{how}", lab.command(config, "logs", WORST, "--grep", text, says=NEEDLE), 3, against
        )
    yield Result("Find in the console", typical(lambda: in_console(True)), 3, against)


def viewers(lab):
    """Log viewers on that log"""
    yield from peers.log_viewers(lab, scenes.logged(lab, 10**9).with_name("job.log"))


def idle(lab):
    """The console left open, 50 daily jobs"""

    def words(cpu, written, memory):
        return f"{cpu:.2%} CPU, {written:,.0f} B/s, {memory / MB:.0f} MB"

    with lab.screen(runroll(scenes.apart(lab, "jsonl", 50, 1000, DAY))) as screen:
        screen.wait_for(WORST)
        cpu, written, memory = used = screen.idle(IDLE)
    targets = ("0.3%", cpu <= 0.003), ("100 B/s", written <= 100), ("55 MB", memory <= 55 * MB)
    yield Result("A JSON Lines ledger each", words(*used), verdict="; ".join(verdict(*each) for each in targets))
    work = "Peer: cronstable's TUI with its daemon"
    with peers.cronstable(lab) as found:
        if found is None:
            yield Result(work, "could not be installed")
            return
        with lab.screen(found[0]) as screen:
            screen.wait_for(WORST)
            yield Result(work, words(*screen.idle(IDLE / 4, found[1])))


def keys(lab):
    """Key press to repaint, at 160x45"""
    moves = {"a line in view": "j" * 15, "a page": ["\x1b[6~"] * 15, "a line, scrolling": "j" * 15}
    with lab.screen(runroll(scenes.shared(lab, "indexed", 1000, 1000, HOUR))) as screen:
        screen.wait_for(WORST)
        for name, presses in moves.items():
            yield Result(f"1,000 jobs: {name}", Cost(screen.repaint(presses), screen.memory()), 1, KEY_PRESS)
    config = scenes.minutely(lab, 100_000)
    long = config.with_name("long.toml")
    long.write_text(f'window = "70d"\n{config.read_text()}')
    with lab.screen(runroll(long)) as screen:
        screen.wait_for(WORST)
        screen.answer("\r", "Summary")
        screen.answer("2", "OUTCOME")
        for name, presses in moves.items():
            yield Result(f"100,000 runs: {name}", Cost(screen.repaint(presses), screen.memory()), 1, KEY_PRESS)


def run(lab):
    """`run` around `true`, one of 50 jobs with 1,000 runs each"""
    config, job = scenes.wrapped(lab, 50, 1000, HOUR), Series(WORST, HOUR)
    yield Result("No pings", time_run(lab, config, job), 0.5)
    with Server() as server:
        config.with_name("ping").write_text(server.ping_url)
        pinged = config.with_name("pinged.toml")
        pinged.write_text(config.read_text().replace(f"[jobs.{WORST}]\n", f'[jobs.{WORST}]\nping_url.file = "ping"\n'))
        yield Result("Two loopback pings", time_run(lab, pinged, job), 1.25)
        assert server.pings[-2:] == ["start", "0"]


ROWS = (status, paint, sqlite, jsonl, log, viewers, idle, keys, run)
