"""Reading real PostgreSQL and MariaDB servers."""

import signal
import socket
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from console.model.job import Database, Source
from console.model.queue import queue_figures
from console.model.records import Phase, TimeWindow
from console.records.reader import SourceReader
from console.records.stores.database import queue_rows, server
from console.status.board import BoardBuilder
from tests.databases import SERVERS, plain, source_in
from tests.records.samples import ALL, T0, at, minutes, outcomes, refusal, statuses
from tests.support import ago, daily, daily_slot, utc
from tests.tui.terminal import Terminal

LEDGER = "CREATE TABLE runs (id SERIAL, job varchar(40), started_at MOMENT, status varchar(20))"
QUEUE = "CREATE TABLE jobs (id SERIAL, status varchar(20), created_at MOMENT, locked_by varchar(40), locked_at MOMENT)"


def runs_of(job, count, status="ok"):
    return [{"job": job, "started_at": plain(at(minute * 60)), "status": status} for minute in range(count)]


def sessions_of_runroll(database):
    """Return the id of each session in this database but the test's own."""
    if database.dialect == "postgres":
        return [
            pid
            for (pid,) in database.sql(
                "SELECT pid FROM pg_stat_activity WHERE application_name = 'runroll' AND datname = current_database()"
            )
        ]
    return [
        id
        for (id,) in database.sql(
            "SELECT id FROM information_schema.processlist WHERE db = database() AND id <> connection_id()"
        )
    ]


@pytest.mark.parametrize("is_indexed", [True, False])
@pytest.mark.parametrize("type", ["MOMENT", "LOCAL", "varchar(30)", "bigint"])
def test_only_a_jobs_window_is_fetched_whatever_holds_its_times(database, type, is_indexed):
    database.sql(LEDGER.replace("MOMENT", type))
    if is_indexed:
        database.sql("CREATE INDEX by_time ON runs (job, started_at)")
    rows = [*runs_of("blog", 200), *runs_of("other", 200, "failed")]
    if type == "bigint":
        rows = [row | {"started_at": (T0 + number % 200 * 3600) * 1000} for number, row in enumerate(rows)]
    database.insert("runs", rows)
    reading = SourceReader(["blog", "other"]).runs(
        source_in(database, "ledger", "runs"), "blog", TimeWindow(T0 + 190 * 3600)
    )
    assert outcomes(reading) == [(hour * 60, "ok") for hour in range(180, 200)]
    assert (minutes(reading.first), reading.report.records < 80) == (0, True)


def test_jobs_that_share_a_ledger_are_fetched_together_and_each_reads_as_it_would_alone(database, monkeypatch):
    database.sql(LEDGER)
    database.sql("CREATE INDEX by_time ON runs (job, started_at)")
    jobs = [f"job-{number:02}" for number in range(30)]
    for number, job in enumerate(jobs):
        rows = runs_of(job, 3 + 4 * number)
        for row in rows[-number * 2 :] if number % 7 == 3 else ():  # so the last success is far back
            row["status"] = "failed"
        database.insert(
            "runs", [*rows, {"job": job, "started_at": None, "status": "running"}][: len(rows) + number % 2]
        )
    source, reader = source_in(database, "ledger", "runs"), SourceReader(jobs)
    windows = {job: TimeWindow(T0 + (20 if job == "job-29" else 120) * 3600) for job in jobs}
    alone = {job: SourceReader(jobs).runs(source, job, windows[job]) for job in jobs}
    calls, read = [], server.Server.read
    monkeypatch.setattr(server.Server, "read", lambda *arguments: calls.append(1) or read(*arguments))
    for job in jobs:
        together = reader.runs(source, job, windows[job])
        assert (together.items, together.first) == (alone[job].items, alone[job].first)
        assert together.report.problems == alone[job].report.problems
    assert len(calls) < len(jobs) / 2


def test_a_run_that_has_hung_since_before_the_window_is_found(database, site):
    database.sql("CREATE TABLE runs (id SERIAL, started_at MOMENT, status text, pid int)")
    hung, now = site.spawn(["sleep", "600"]), time.time()
    later = [{"started_at": plain(utc(now + 60 * n)), "status": "ok", "pid": 2**22 + n} for n in range(1, 60)]
    database.insert("runs", [{"started_at": plain(utc(now + 1)), "status": "running", "pid": hung.pid}, *later])
    source, reader = source_in(database, "ledger", "runs"), SourceReader()
    for _ in range(2):
        reader.begin()
        assert reader.runs(source, "blog", TimeWindow(now + 3500)).items[0].pid == hung.pid


def test_advice_spells_the_source_as_the_config_does(database, site):
    database.sql(QUEUE)
    database.insert("jobs", [{"status": "zapped"}])
    site.configure(f"[jobs.mail]\nqueue = {database.setting('jobs', 'clear = []')}")
    line = site.report("mail").sources[-1].problems[0].rpartition(": ")[2]
    assert (database.url in line, "clear = []" in line) == (True, True)
    assert site.configure(f"[jobs.mail]\n{line}").job("mail")["state"] != "unknown"


def test_a_failure_long_before_the_window_is_found_behind_skips(database):
    database.sql(LEDGER)
    rows = runs_of("blog", 400, "skipped")
    rows[3]["status"], rows[5]["status"] = "ok", "failed"
    database.insert("runs", rows)
    reading = SourceReader().runs(source_in(database, "ledger", "runs"), "blog", TimeWindow(T0 + 399 * 3600))
    assert (300, "failed") in outcomes(reading)


def test_every_role_is_read_through_the_command_line_over_one_connection(database, site):
    database.sql(LEDGER)
    database.sql(QUEUE)
    database.sql("CREATE TABLE beats (name varchar(20) PRIMARY KEY, seen MOMENT)")
    database.sql(
        "CREATE TABLE manifests (id SERIAL, started_at MOMENT, finished_at MOMENT, status varchar(20), pid int)"
    )
    database.insert("runs", [{"job": "report", "started_at": plain(utc(daily_slot() + 1)), "status": "failed"}])
    database.insert(
        "jobs", [{"status": "processing", "locked_at": plain(ago(7200))}, {"status": "done", "locked_at": None}]
    )
    database.insert("beats", [{"name": "a", "seen": plain(ago(7200))}, {"name": "b", "seen": plain(ago(5))}])
    closed = [
        {"started_at": plain(ago(n * 86400)), "finished_at": plain(ago(n * 86400 - 5)), "status": "ok"}
        for n in range(60)
    ]
    database.insert(
        "manifests", [{"started_at": plain(ago(90 * 86400)), "finished_at": None, "status": "running"}, *closed[::-1]]
    )
    beat = 'field = "seen", max_age = "10m", where = {{ name = "{}" }}'
    site.configure(f"""
        [jobs.report]
        schedule = "{daily()}"
        ledger = {{ database = "{database.url}", records = "runs" }}
        [jobs.mail]
        queue = {database.setting("jobs")}
        [jobs.a]
        heartbeat = {database.setting("beats", beat.format("a"))}
        [jobs.b]
        heartbeat = {database.setting("beats", beat.format("b"))}
        [jobs.old]
        manifests = {database.setting("manifests")}
    """)
    states = {job["name"]: job["state"] for job in site.json("status")["jobs"]}
    assert states == {"report": "failed", "mail": "stuck", "a": "silent", "b": "ok", "old": "crashed"}
    builder = BoardBuilder(site.config())
    builder.refresh()
    assert len(sessions_of_runroll(database)) == 1


def test_a_reader_that_stays_open_sees_changes_and_makes_no_one_wait(database):
    database.sql(QUEUE)
    database.insert("jobs", [{"status": "pending"}])
    source, reader = source_in(database, "queue", "jobs"), SourceReader()
    assert statuses(reader.entries(source, "blog")) == [("1", "pending")]
    database.sql("SET lock_timeout = '1ms'" if database.dialect == "postgres" else "SET lock_wait_timeout = 0")
    database.sql("ALTER TABLE jobs ADD COLUMN note text")
    worker = database.session()
    worker("BEGIN")
    assert worker("SELECT id FROM jobs FOR UPDATE NOWAIT") == [(1,)]
    worker("UPDATE jobs SET status = 'done'")
    reader.begin()
    assert statuses(reader.entries(source, "blog")) == [("1", "pending")]
    worker("COMMIT")
    reader.begin()
    assert statuses(reader.entries(source, "blog")) == [("1", "done")]


def test_a_table_is_altered_under_an_open_console_which_goes_on_showing_it(database, site):
    database.sql(QUEUE)
    database.insert("jobs", [{"status": "pending"}])
    site.configure(f"[jobs.mail]\nqueue = {database.setting('jobs')}")
    with Terminal(*site.command()[1:]) as console:
        console.sees("1 waiting")
        database.sql("SET lock_timeout = '10s'" if database.dialect == "postgres" else "SET lock_wait_timeout = 10")
        database.sql("ALTER TABLE jobs DROP COLUMN locked_by")
        database.insert("jobs", [{"status": "pending"}])
        console.sees("2 waiting")
        assert len(sessions_of_runroll(database)) == 1


def test_a_connection_that_the_server_closed_is_made_again(database):
    database.sql(QUEUE)
    source, reader = source_in(database, "queue", "jobs"), SourceReader()
    reader.entries(source, "blog")
    (session,) = sessions_of_runroll(database)
    database.sql(
        f"SELECT pg_terminate_backend({session}, 5000)" if database.dialect == "postgres" else f"KILL {session}"
    )
    database.insert("jobs", [{"status": "pending"}])
    reader.begin()
    assert statuses(reader.entries(source, "blog")) == [("1", "pending")]


def test_the_last_reading_stands_while_a_migration_holds_the_table(database):
    database.sql(QUEUE)
    database.insert("jobs", [{"status": "pending"}])
    source, reader = source_in(database, "queue", "jobs"), SourceReader()
    reader.entries(source, "blog")
    database.insert("jobs", [{"status": "pending"}])
    database.sql("BEGIN")
    database.sql("LOCK TABLE jobs" if database.dialect == "postgres" else "LOCK TABLES jobs WRITE")
    reader.begin()
    assert reader.entries(source, "blog").report.as_of
    assert "has the table locked" in refusal(SourceReader().entries(source, "blog"))


@pytest.mark.parametrize(
    "records",
    [
        "SELECT 1 AS id) AS x; COMMIT; BEGIN READ WRITE; DELETE FROM jobs; COMMIT; SELECT * FROM (SELECT 1 AS id",
        "WITH gone AS (DELETE FROM jobs RETURNING *) SELECT * FROM gone",
        "SELECT id, status, wipe() AS wiped FROM jobs",
        "SELECT * FROM jobs WHERE id = :id",
        "SELECT * FROM jobs FOR UPDATE",
        "SELECT * FROM jobs LOCK IN SHARE MODE",
    ],
)
def test_records_can_neither_write_nor_lock(database, records):
    database.sql(QUEUE)
    database.sql("CREATE TABLE other (id int)")
    database.insert("jobs", [{"status": "pending"}])
    database.insert("other", [{"id": 1}])
    if database.dialect == "postgres":
        database.sql("CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM other; SELECT 1'")
    else:
        database.sql("CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM other; RETURN 1; END")
    assert "`records`" in refusal(SourceReader().entries(source_in(database, "queue", records), "blog"))
    assert database.sql("SELECT count(*) FROM jobs, other") == [(1,)]


def test_a_query_may_hold_percent_signs_and_colons_and_where_may_look_inside_json(database):
    database.sql("CREATE TABLE jobs (id SERIAL, status varchar(20), args json)")
    database.insert("jobs", [{"status": "pending", "args": f'{{"kind": "{kind}"}}'} for kind in ("a'b", "c")])
    query = "SELECT * FROM jobs WHERE status LIKE '%end%' AND status <> ':id' -- it's all"
    source = source_in(database, "queue", query, where=(("args.kind", "a'b"),))
    assert statuses(SourceReader().entries(source, "blog")) == [("1", "pending")]


def test_a_long_queue_is_counted_and_lists_what_is_claimed_or_named(database, site, monkeypatch):
    monkeypatch.setattr(queue_rows, "LISTED", 5)
    database.sql(QUEUE)
    database.sql("CREATE INDEX by_status ON jobs (status)")
    words = ["done"] * 50 + ["pending"] * 30 + ["processing"] * 10 + ["failed"] * 8 + [None]
    database.insert("jobs", [{"status": word, "created_at": plain(at(-number))} for number, word in enumerate(words)])
    queue = SourceReader().entries(source_in(database, "queue", "jobs"), "blog", frozenset({"1", "91", "x"}))
    figures = queue_figures(queue.items, [queue.report])
    assert {each.status: each.count for each in figures.counts} == {word or "": words.count(word) for word in words}
    assert sum(entry.phase is Phase.RUNNING for entry in queue.items) == 10
    assert {"1", "91", "80"} <= {entry.id for entry in queue.items}  # the last has waited longest
    assert (len(queue.items) < 45, queue.report.records) == (True, len(words))


def test_one_time_that_is_no_time_spoils_only_its_row(database):
    database.sql(LEDGER)
    database.insert("runs", runs_of("blog", 2))
    database.insert(
        "runs",
        [
            {
                "job": "blog",
                "status": "ok",
                "started_at": {"postgres": "infinity", "mysql": "0000-00-00"}[database.dialect],
            }
        ],
    )
    reading = SourceReader().runs(source_in(database, "ledger", "runs"), "blog", ALL)
    assert (len(reading.items), "row 3" in reading.report.problems[0]) == (2, True)


def test_a_table_is_found_by_its_columns_and_a_wrong_name_lists_the_others(database):
    database.sql(LEDGER)
    database.sql("CREATE TABLE users (id SERIAL, email text)")
    database.insert("runs", runs_of("blog", 1))
    assert outcomes(SourceReader().runs(source_in(database, "ledger", None), "blog", ALL)) == [(0, "ok")]
    assert "one of runs, users" in refusal(SourceReader().runs(source_in(database, "ledger", "run"), "blog", ALL))


@contextmanager
def frozen(database):
    """Stop the process of the tests' own PostgreSQL that serves runroll's session."""
    (pid,) = sessions_of_runroll(database)
    psutil.Process(pid).send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        psutil.Process(pid).send_signal(signal.SIGCONT)


def test_a_frozen_server_is_given_up_once_for_all_its_jobs(postgres, monkeypatch):
    postgres.sql(QUEUE)
    source, reader = source_in(postgres, "queue", "jobs"), SourceReader()
    reader.entries(source, "blog")
    monkeypatch.setattr(server, "DEADLINE", 1.0)
    with frozen(postgres):
        reader.begin()
        assert "did not answer" in refusal(reader.entries(source, "blog"))
    assert "did not answer" in refusal(SourceReader().entries(source, "other"))  # without asking
    server._silent_until.clear()
    reader.begin()
    assert statuses(reader.entries(source, "blog")) == []


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
def test_a_server_that_is_down_or_mute_is_unknown_and_holds_up_no_other_job_or_run(site, dialect):
    with socket.create_server(("127.0.0.1", 0)) as mute, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = {
            name: f"{dialect}://ops@127.0.0.1:{each.getsockname()[1]}/app"
            for name, each in (("mute", mute), ("down", closed))
        }
        jobs = "".join(
            f'[jobs.{name}]\ncommand = "touch {name}.ran"\nqueue = {{ database = "{url}" }}\n'
            for name, url in urls.items()
        )
        site.write_lines("runs.jsonl", [{"ts": ago(5), "status": "ok"}])
        site.configure(f'{jobs}[jobs.file]\nledger = "runs.jsonl"')
        began, runs = time.monotonic(), [site.start("run", name) for name in urls]
        found = {job["name"]: job for job in site.json("status")["jobs"]}
        assert [run.wait(60) for run in runs] == [0, 0]
    assert {name: job["state"] for name, job in found.items()} == {"mute": "unknown", "down": "unknown", "file": "ok"}
    assert f"{urls['down']} can't be reached" in found["down"]["findings"][0]["message"]
    assert (site.folder / "mute.ran").exists() and time.monotonic() - began < 60


def test_a_slow_query_is_ended_by_the_server(database):
    nap = "pg_sleep(60) IS NULL" if database.dialect == "postgres" else "sleep(60) = 0"
    source = source_in(database, "queue", f"SELECT 1 AS id, 'pending' AS status FROM (SELECT 1) AS one WHERE {nap}")
    assert "took more than 4 s" in refusal(SourceReader().entries(source, "blog"))


def test_a_missing_driver_is_named_with_the_command_that_installs_it(monkeypatch, tmp_path):
    for extra, kind in SERVERS.items():
        monkeypatch.setitem(sys.modules, kind.driver, None)
        url = kind().url("app", "ops", tmp_path / "socket")
        assert f"pip install 'runroll[{extra}]'" in refusal(
            SourceReader().entries(Source("queue", url, database=Database(url)), "blog")
        )


@pytest.mark.parametrize(("role", "table"), [("ledger", "runs"), ("queue", "jobs")])
def test_doctor_prints_the_index_that_a_large_table_lacks_and_it_works_as_printed(database, site, role, table):
    database.sql({"ledger": LEDGER.replace("varchar(40)", "text"), "queue": QUEUE}[role])
    numbers = "generate_series(1, 10000)" if database.dialect == "postgres" else "seq_1_to_10000"
    database.sql(f"INSERT INTO {table} (status) SELECT 'done' FROM {numbers}")
    site.configure(f"[jobs.blog]\n{role} = {database.setting(table)}")
    (statement,) = [problem["fix"] for problem in site.json("doctor")["problems"] if problem["check"] == "index"]
    assert statement.startswith("CREATE INDEX")
    database.sql(statement)
    assert "CREATE INDEX" not in site.run("doctor").stdout
