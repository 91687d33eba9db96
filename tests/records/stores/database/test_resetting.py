"""Resetting entries in real PostgreSQL and MariaDB servers."""

import json
import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from console.model.errors import RunrollError
from console.model.job import Database, Job, Source
from console.model.records import Phase
from console.records import edits
from console.records.edits.update import OutcomeUnknownError
from console.records.reader import SourceReader
from console.records.stores.database import writing
from tests.databases import plain, short_folder, source_in
from tests.support import ago

DEAD_PID = 2**22 + 5
QUEUE = """CREATE TABLE jobs (id SERIAL, status {}, payload text, pid int, attempts int DEFAULT 1,
    locked_by varchar(40), locked_at MOMENT, locked boolean NOT NULL DEFAULT false, worker varchar(20){})"""


def make_queue(database, status="varchar(20) DEFAULT 'pending'", more="", word="processing", count=2):
    database.sql(QUEUE.format(status, more))
    claim = {"pid": DEAD_PID, "locked_by": "w1", "locked_at": plain(ago(60)), "locked": True}
    database.insert("jobs", [{"status": word, "payload": "to: ann", "worker": "Mailer", **claim}] * count)


def configure(site, database, more="", records="jobs"):
    return site.configure(f"[jobs.mail]\none_host = true\nqueue = {database.setting(records, more)}")


def statuses(database):
    return [status for (status,) in database.sql("SELECT status FROM jobs ORDER BY id")]


def planned(source, tmp_path):
    """Plan to requeue what is in processing, and return a batch and a function that applies it."""
    edit = edits.EntryEdit(source, "pending")
    targets = [
        edit.target(each) for each in SourceReader().entries(source, "mail").items if each.phase is Phase.RUNNING
    ]
    batch = edits.EditBatch(edit, edits.EditWorkspace(Job("mail"), str(tmp_path / "state" / "backups")))
    return batch, lambda: batch.apply(targets)


def test_a_reset_clears_the_claim_with_the_status_and_backs_the_rows_up(database, site):
    make_queue(database)
    configure(site, database)
    plan = site.run("reset", "mail", "--dry-run").stdout
    assert ("claim 1: locked_by w1, locked_at " in plan, statuses(database)) == (True, ["processing"] * 2)
    done = site.json("reset", "mail", "--yes")
    rows = database.sql("SELECT status, locked_by, locked_at, locked, attempts, worker FROM jobs")
    assert rows == [("pending", None, None, False, 1, "Mailer")] * 2
    (backup,) = (site.folder / "state").glob("backups/**/*.jsonl")
    saved = [json.loads(line)["row"] for line in backup.read_text().splitlines()]
    assert [(row["payload"], row["locked_by"]) for row in saved] == [("to: ann", "w1")] * 2
    assert (done["applied"], site.open_kinds("mail")) == (True, [])


def test_clear_names_all_that_is_cleared(database, site):
    make_queue(database)
    assert (
        "no such column" in configure(site, database, 'clear = ["pid", "owner"]').run("reset", "mail", "--yes").stderr
    )
    configure(site, database, 'clear = ["pid"]').run("reset", "mail", "--yes")
    assert database.sql("SELECT DISTINCT status, pid, locked_by FROM jobs") == [("pending", None, "w1")]


@pytest.mark.parametrize("kind", ["enum", "check"])
def test_the_word_comes_from_an_enum_or_a_check_and_a_wrong_one_is_refused_in_the_plan(database, site, kind):
    words = "('todo', 'running', 'done')"
    type = f"varchar(20) CHECK (status IN {words})" if kind == "check" else f"enum{words}"
    if kind == "enum" and database.dialect == "postgres":
        database.sql(f"CREATE TYPE job_status AS ENUM {words}")
        type = "job_status"
    make_queue(database, type, word="running")
    refused = configure(site, database, 'status = { waiting = "pending" }').run("reset", "mail", "--dry-run")
    assert 'allows only todo, running, done, and not "pending"' in " ".join(refused.stdout.split())
    configure(site, database).run("reset", "mail", "--yes")
    assert statuses(database) == ["todo"] * 2


def test_a_constraint_that_one_row_breaks_leaves_them_all(database, tmp_path):
    make_queue(database, more=", UNIQUE (status, attempts)", count=1)
    database.sql("INSERT INTO jobs (status, attempts) VALUES ('processing', 2), ('pending', 2)")
    with pytest.raises(RunrollError, match=r"not changed: the table refuses.*reset the entry to failed"):
        planned(source_in(database, "queue", "jobs"), tmp_path)[1]()
    assert statuses(database) == ["processing", "processing", "pending"]


@pytest.mark.parametrize("change", ["locked_by = 'w2'", "attempts = 2", "locked_at = now()", "status = 'Processing '"])
@pytest.mark.parametrize("when", ["after the plan", "after the backup"])
def test_a_row_that_was_claimed_again_leaves_them_all(database, tmp_path, monkeypatch, change, when):
    make_queue(database)
    batch, apply = planned(source_in(database, "queue", "jobs"), tmp_path)

    def claim_again(*_):
        database.sql(f"UPDATE jobs SET {change} WHERE id = 2")

    if when == "after the plan":
        claim_again()
    else:
        monkeypatch.setattr(writing, "back_up_as_json", claim_again)
    with pytest.raises(RunrollError, match="no longer as planned"):
        apply()
    assert (statuses(database)[0], batch.changed) == ("processing", set())


def test_a_locked_row_is_not_waited_for(database, tmp_path):
    make_queue(database)
    worker = database.session()
    worker("BEGIN")
    worker("SELECT * FROM jobs WHERE id = 2 FOR UPDATE")
    with pytest.raises(RunrollError, match="another session has locked a row"):
        planned(source_in(database, "queue", "jobs"), tmp_path)[1]()
    assert worker("SELECT id FROM jobs WHERE id = 1 FOR UPDATE NOWAIT") == [(1,)]
    assert statuses(database) == ["processing"] * 2


@contextmanager
def link_that_breaks_at_commit(database, *, delivers, comes_back):
    """Relay a socket to the tests' server, and cut the link at the first COMMIT. Yield the URL through it."""
    is_cut = threading.Event()

    def relay(sender, receiver, is_from_client):
        with suppress(OSError):
            while data := sender.recv(65536):
                if is_from_client and b"COMMIT" in data and not is_cut.is_set():
                    is_cut.set()
                    sender.shutdown(socket.SHUT_RDWR)
                    receiver.sendall(data if delivers else b"")
                    break
                receiver.sendall(data)
        with suppress(OSError):
            receiver.shutdown(socket.SHUT_WR)

    def serve(listener):
        with suppress(OSError):
            while True:
                client, upstream = listener.accept()[0], socket.socket(socket.AF_UNIX)
                opened.extend((client, upstream))
                if is_cut.is_set() and not comes_back:
                    client.close()
                    continue
                upstream.connect(str(database.server.socket))
                for ends in ((client, upstream, True), (upstream, client, False)):
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    opened = []
    with short_folder() as folder, socket.socket(socket.AF_UNIX) as listener:
        path = folder / database.server.socket.name
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        yield database.server.url(database.name, database.server.admin, path)
        listener.shutdown(socket.SHUT_RDWR)
    for each in opened:
        each.close()


@pytest.mark.parametrize(("delivers", "comes_back"), [(True, True), (False, True), (True, False)])
def test_a_commit_whose_answer_is_lost_is_read_back(database, tmp_path, monkeypatch, delivers, comes_back):
    make_queue(database)
    if not comes_back:
        monkeypatch.setattr(writing, "PATIENCE", 0.3)
    with link_that_breaks_at_commit(database, delivers=delivers, comes_back=comes_back) as url:
        batch, apply = planned(Source("queue", url, database=Database(url), records="jobs"), tmp_path)
        if not comes_back:
            with pytest.raises(OutcomeUnknownError, match="may or may not"):
                apply()
        elif delivers:
            assert apply() == []
        else:
            with pytest.raises(RunrollError, match="was not changed: the connection was lost"):
                apply()
    assert len(batch.changed) == (2 if delivers else 0)
    if comes_back:
        assert statuses(database) == ["pending" if delivers else "processing"] * 2


def test_keys_of_several_columns_and_of_bytes_pick_their_rows(database, tmp_path):
    bytes_type = "bytea" if database.dialect == "postgres" else "binary(2)"
    database.sql(f"CREATE TABLE jobs (id int, part {bytes_type}, status text, PRIMARY KEY (id, part))")
    database.insert(
        "jobs", [{"id": 1, "part": b"\0\xff", "status": "processing"}, {"id": 2, "part": b"\0\xff", "status": "done"}]
    )
    assert planned(source_in(database, "queue", "jobs"), tmp_path)[1]() == []
    assert statuses(database) == ["pending", "done"]


def test_a_table_with_no_transactions_or_no_key_is_refused(mariadb, tmp_path):
    for table, why in (
        ("a (id int PRIMARY KEY, status text) ENGINE MyISAM", "no transactions"),
        ("b (id int, status text)", "no key"),
    ):
        mariadb.sql(f"CREATE TABLE {table}")
        mariadb.insert(table[0], [{"id": 1, "status": "processing"}])
        with pytest.raises(RunrollError, match=why):
            planned(source_in(mariadb, "queue", table[0]), tmp_path)[1]()


def test_the_plan_names_triggers_which_run_in_the_servers_own_zone(database, site):
    make_queue(database, count=1)
    database.sql("CREATE TABLE events (zone text)")
    if database.dialect == "postgres":
        body = "BEGIN INSERT INTO events SELECT to_char(now(), 'OF'); RETURN NEW; END"
        database.sql(f"CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $${body}$$")
        action = "EXECUTE FUNCTION note()"
    else:
        action = "INSERT INTO events VALUES (@@time_zone)"
    database.sql(f"CREATE TRIGGER note_change AFTER UPDATE ON jobs FOR EACH ROW {action}")
    assert "trigger note_change will run" in configure(site, database).run("reset", "mail", "--yes").stdout
    assert database.sql("SELECT zone FROM events") == [("+05:30",)]


def test_a_query_is_reset_only_by_reset_sql_which_must_work(database, site):
    make_queue(database)
    database.sql("ALTER TABLE jobs ADD slug varchar(40)")
    database.sql("UPDATE jobs SET slug = concat('x'' OR ''a'' = ''a', id)")
    query = "SELECT slug AS id, status, pid FROM jobs"
    assert "`reset_sql`" in configure(site, database, records=query).run("reset", "mail", "--yes").stdout
    idle = 'reset_sql = "UPDATE jobs SET attempts = 9 WHERE slug = :id"'
    assert "left a record" in configure(site, database, idle, query).run("reset", "mail", "--yes").stderr
    own = "reset_sql = \"UPDATE jobs SET status = 'pending', attempts = attempts + 1 WHERE slug = :id\""
    assert (
        "can only put an entry back"
        in configure(site, database, own, query).run("reset", "mail", "--to", "done", "--yes").stdout
    )
    assert site.run("reset", "mail", "--entry", "x' OR 'a' = 'a1", "--yes").returncode == 0
    assert database.sql("SELECT status, attempts FROM jobs ORDER BY id") == [("pending", 2), ("processing", 1)]


def test_an_open_manifest_in_a_table_is_closed(database, site):
    database.sql("CREATE TABLE runs (id SERIAL, started_at MOMENT, finished_at MOMENT, status text, pid int)")
    database.insert("runs", [{"started_at": plain(ago(60)), "status": "running", "pid": DEAD_PID}])
    site.configure(f"[jobs.mail]\nmanifests = {database.setting('runs')}")
    done = site.run("reset", "mail", "--yes")
    assert database.sql("SELECT status FROM runs WHERE finished_at > started_at AND finished_at <= now()") == [
        ("crashed",)
    ], done.stderr


def test_a_job_that_reaches_the_same_table_by_another_url_may_hold_the_entry(database, site):
    make_queue(database, count=1)
    database.sql("UPDATE jobs SET pid = NULL")
    site.write("url", database.url)
    other = '[jobs.other]\ncommand = "exec sleep 612"\nprocess = "sleep 612"\nqueue = { database = { file = "url" }, records = "jobs" }'
    site.configure(f'[jobs.mail]\nlock = "mail.lock"\nqueue = {database.setting("jobs")}\n{other}')
    site.write("mail.lock", "")
    site.spawn(["sleep", "612"])
    assert "other, which shares the queue, is running" in " ".join(site.run("reset", "mail", "--yes").stdout.split())
    assert statuses(database) == ["processing"]
