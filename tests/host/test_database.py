"""Other people's databases, with real writers: what is read, and that no writer can tell."""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from console.host.sqlite.reader import DatabaseBusyError, LockFreeReader
from console.model.job import Source
from console.model.records import TimeWindow
from console.records import reader as reader_module
from console.records.reader import SourceReader
from tests.host.writers import INSERT, JOURNALLED, MODES, contents, ledger, spill, writer
from tests.records.samples import (
    ALL,
    OWNER,
    STRANGER,
    T0,
    in_child,
    needs_root,
    outcomes,
    public_folder,
    read_runs,
    refusal,
    rows,
    sql,
)


def peek_at(path, query="SELECT status FROM runs", patience=2):
    with closing(LockFreeReader(str(path))) as peek:
        return peek.read(lambda connection: connection.execute(query).fetchall(), patience)


def refreshed(reader, path):
    reader.begin()
    return reader.runs(Source("ledger", str(path)), "blog", ALL)


@pytest.mark.parametrize("locking", ["NORMAL", "EXCLUSIVE"])
@pytest.mark.parametrize("mode", JOURNALLED)
def test_each_commit_is_seen_at_once_and_an_open_transaction_never(tmp_path, mode, locking):
    reader, path = SourceReader(), ledger(tmp_path, mode)
    with writer(path) as (_, run):
        run(f"PRAGMA locking_mode = {locking}; PRAGMA journal_mode = {mode}")
        for before, after in [("ok", "failed"), ("failed", "ok"), ("ok", "failed")]:
            run(spill(after))
            held = refreshed(reader, path)
            assert (outcomes(held), held.report.as_of) == ([(0, before)], None)
            assert peek_at(path) == [(before,)]
            run("COMMIT")
            assert outcomes(refreshed(reader, path)) == [(0, after)]
    assert set(os.listdir(tmp_path)) <= {"runs.db", "runs.db-journal"}


@pytest.mark.parametrize("mode", ["MEMORY", "OFF"])
def test_with_no_journal_on_disk_the_last_good_data_stays_with_its_age_for_a_while(tmp_path, monkeypatch, mode):
    reader, path, before = SourceReader(), ledger(tmp_path), time.time()
    assert refreshed(reader, path).report.as_of is None
    with writer(path) as (_, run):
        after = time.time()
        run(f"PRAGMA journal_mode = {mode}; {spill('failed')}")
        held = refreshed(reader, path)
        assert outcomes(held) == [(0, "ok")]
        assert before <= held.report.as_of <= after
        monkeypatch.setattr(reader_module, "TRUSTED_FOR", 0)
        assert "runs.db is locked by a writer with no journal on disk" in refusal(refreshed(reader, path))
        run("COMMIT")
    reading = refreshed(reader, path)
    assert (outcomes(reading), reading.report.as_of) == ([(0, "failed")], None)


def test_a_journal_that_an_earlier_writer_left_does_not_vouch_for_one_who_keeps_none(tmp_path):
    path = ledger(tmp_path, "PERSIST")
    with writer(path) as (_, run):
        run(f"PRAGMA journal_mode = MEMORY; {spill('failed')}")
        assert (tmp_path / "runs.db-journal").exists()
        with pytest.raises(DatabaseBusyError, match="no journal on disk"):
            peek_at(path, patience=0.05)


def test_a_lock_that_has_changed_nothing_since_the_last_read_is_no_obstacle(tmp_path):
    path = ledger(tmp_path)
    with writer(path) as (_, run), closing(LockFreeReader(str(path))) as peek:
        for statement in ("SELECT 1", "BEGIN EXCLUSIVE"):
            run(statement)
            assert peek.read(lambda connection: connection.execute("SELECT status FROM runs").fetchall()) == [("ok",)]


@needs_root
@pytest.mark.parametrize(("mode", "expected"), [("DELETE", "[('failed',)]"), ("MEMORY", "no journal on disk")])
def test_a_reader_who_can_not_see_the_writers_files_goes_by_the_age_of_the_journal(mode, expected):
    def look():
        try:
            return str(peek_at(path, patience=0.05))
        except DatabaseBusyError as busy:
            return str(busy)

    with public_folder() as folder, writer(path := ledger(folder, "PERSIST")) as (_, run):
        time.sleep(0.02)
        run(f"PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = {mode}; UPDATE runs SET status = 'failed'")
        assert expected in in_child(look, STRANGER)


def test_a_live_writers_commit_with_a_bad_checksum_is_not_passed_over(tmp_path):
    path = ledger(tmp_path, "WAL")
    with writer(path) as (_, run):
        run(f"PRAGMA locking_mode = EXCLUSIVE; {INSERT}")
        with open(f"{path}-wal", "r+b") as wal:
            os.pwrite(wal.fileno(), bytes(16), 32 + 8)
        with pytest.raises(DatabaseBusyError, match="can't be verified"):
            peek_at(path, patience=0.05)


@pytest.mark.parametrize("seed", range(32))
def test_what_is_read_is_what_sqlite_itself_would_recover(tmp_path, seed):
    """A random history, read by one Peek throughout. In the end the writer is killed."""
    chance, folder = random.Random(seed), tmp_path / "db"
    folder.mkdir()
    path, mode = folder / "runs.db", JOURNALLED[seed % 4]
    everything = "SELECT rowid, n, length(data), hex(substr(data, -4)) FROM t ORDER BY rowid"
    sql(
        path,
        f"PRAGMA page_size = {chance.choice([512, 4096, 65536])}; PRAGMA auto_vacuum = {chance.randrange(2)};"
        "CREATE TABLE t (n, data); CREATE INDEX by_n ON t (n)",
    )

    # In a WAL, some versions of SQLite follow a ROLLBACK TO with frames that their own recovery rejects.
    savepoint_ends = ["RELEASE s"] if mode == "WAL" else ["RELEASE s", "ROLLBACK TO s"]

    def change():
        series = f"WITH s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s LIMIT {chance.randrange(1, 80)})"
        insert = f"INSERT INTO t {series} SELECT i, CAST(printf('%.*c', {chance.randrange(9000)}, 'x') AS BLOB) FROM s"
        update = (
            f"UPDATE t SET n = n + 1, data = zeroblob({chance.randrange(4, 5000)}) WHERE n % 3 = {chance.randrange(3)}"
        )
        return chance.choice([insert, insert, update, f"DELETE FROM t WHERE n % 2 = {chance.randrange(2)}"])

    with closing(LockFreeReader(str(path))) as peek, writer(path) as (process, run):

        def read(query):
            return peek.read(lambda connection: connection.execute(query).fetchall(), 0.1)

        run(
            f"PRAGMA locking_mode = {chance.choice(['NORMAL', 'EXCLUSIVE'])}; PRAGMA journal_mode = {mode};"
            f"PRAGMA synchronous = {chance.choice(['OFF', 'NORMAL'])}; PRAGMA cache_size = 2;"
            f"PRAGMA wal_autocheckpoint = {chance.choice([20, 1000])}; INSERT INTO t VALUES (0, x'00')"
        )
        for _ in range(6):
            committed = run(everything)
            assert str(read(everything)) == committed
            run(f"BEGIN; {change()}; SAVEPOINT s; {change()}; {chance.choice(savepoint_ends)}")
            assert str(read(everything)) == committed
            run(chance.choice(["COMMIT", "COMMIT", "ROLLBACK", "COMMIT; VACUUM", "COMMIT; PRAGMA wal_checkpoint"]))
        committed = run(everything)
        run(f"BEGIN; {change()}; {change()}")
        process.kill()
        process.wait()
        if chance.randrange(2):
            (folder / "runs.db-shm").unlink(missing_ok=True)
        files = contents(folder)
        assert (str(read(everything)), read("PRAGMA integrity_check")) == (committed, [("ok",)])
        assert contents(folder) == files
    assert peek_at(path, everything) == rows(shutil.copytree(folder, tmp_path / "copy") / "runs.db", everything)


@pytest.mark.parametrize(
    ("place", "count"), [(-1, 3), (-4096 - 24 - 1, 2), (40, 1), (10, 1)], ids=["last", "middle", "first", "header"]
)
def test_a_wal_counts_up_to_its_first_bad_byte_after_a_power_cut(tmp_path, place, count):
    path, wal = ledger(tmp_path, "WAL"), tmp_path / "runs.db-wal"
    with writer(path) as (process, run):
        run(f"{INSERT}; {INSERT}; {INSERT}")
        process.kill()
    spoilt = bytearray(wal.read_bytes())
    spoilt[place] ^= 1
    wal.write_bytes(spoilt)
    assert peek_at(path, "SELECT count(*) FROM runs") == [(count,)]
    assert rows(path, "SELECT count(*) FROM runs") == [(count,)]


@pytest.mark.parametrize(("is_there", "status"), [(True, "ok"), (False, "failed")])
def test_a_commit_over_several_databases_stands_once_its_super_journal_is_gone(tmp_path, is_there, status):
    path, journal, super_journal = ledger(tmp_path), tmp_path / "runs.db-journal", tmp_path / "main.db-mj01"
    with writer(path) as (_, run):
        run("PRAGMA synchronous = OFF; BEGIN; UPDATE runs SET status = 'failed'")
        old_pages = journal.read_bytes()
        run("COMMIT")
    name = bytes(super_journal)
    trailer = (2**18 + 1).to_bytes(4) + name + len(name).to_bytes(4) + sum(name).to_bytes(4) + old_pages[:8]
    journal.write_bytes(old_pages + trailer)
    if is_there:
        super_journal.write_bytes(bytes(journal) + b"\0")
    assert peek_at(path) == [(status,)]
    assert rows(path, "SELECT status FROM runs") == [(status,)]


@pytest.mark.parametrize("mode", MODES)
def test_a_writer_can_do_anything_in_the_middle_of_a_read(tmp_path, mode):
    """As it must when a console is suspended there."""
    path = ledger(tmp_path, mode)
    with writer(path) as (process, run), closing(LockFreeReader(str(path))) as peek:
        run(f"PRAGMA journal_mode = {mode}; {INSERT}")

        def query(connection):
            cursor = connection.execute("SELECT status FROM runs")
            first = cursor.fetchone()
            if process.poll() is None:
                assert run(f"{INSERT}; PRAGMA wal_checkpoint(TRUNCATE)") in ("[(0, 0, 0)]", "[(0, -1, -1)]")
                run(f"VACUUM; PRAGMA locking_mode = EXCLUSIVE; {INSERT}")
                process.stdin.close()
                assert process.wait() == 0
                assert set(os.listdir(tmp_path)) <= {"runs.db", "runs.db-journal"}
            return [first, *cursor]

        assert peek.read(query) == [("ok",), ("failed",), ("failed",), ("failed",)]
    assert set(os.listdir(tmp_path)) <= {"runs.db", "runs.db-journal"}


@pytest.mark.parametrize("reconnects", [True, False])
@pytest.mark.parametrize("mode", MODES)
def test_polling_fails_no_insert_and_sees_only_whole_commits(tmp_path, mode, reconnects):
    path = ledger(tmp_path, mode)
    sql(
        path,
        "DELETE FROM runs; WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 30000)"
        " INSERT INTO runs SELECT i, 'ok', hex(zeroblob(50)) FROM n",
    )
    script = f"""if True:
        import sqlite3, sys, time
        for number in range(150):
            if {reconnects} or not number:
                connection = sqlite3.connect(sys.argv[1], timeout=0)
                connection.executescript("PRAGMA journal_mode = {mode}; PRAGMA synchronous = OFF;"
                    "PRAGMA cache_size = 1; PRAGMA wal_autocheckpoint = 50")
            end = "COMMIT" if number % 3 or "{mode}" == "OFF" else "UPDATE runs SET ts = 0 WHERE rowid < 500; ROLLBACK"
            connection.executescript("BEGIN; INSERT INTO runs VALUES (1, 'a', 1);"
                "UPDATE runs SET ts = ts - 1 WHERE rowid = 1;" + end)
            time.sleep(0.001)
            if {reconnects}:
                connection.close()
            time.sleep(0.002 if number % 10 else 0.02)"""
    sums = set()
    with closing(LockFreeReader(str(path))) as peek, subprocess.Popen([sys.executable, "-c", script, path]) as inserts:
        while inserts.poll() is None:
            sums.add(peek.read(lambda connection: connection.execute("SELECT sum(ts) FROM runs").fetchone(), 20))
    assert (inserts.returncode, sums) == (0, {(sum(range(30001)),)})


def test_a_table_that_never_holds_still_for_a_whole_scan_is_read(tmp_path):
    path = ledger(tmp_path)
    rows = f"WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 99999) SELECT {T0} - i, 'ok', '' FROM n"
    sql(path, f"INSERT INTO runs {rows}")
    script = """if True:
        import os, sqlite3, sys, time
        connection = sqlite3.connect(sys.argv[1], timeout=0, isolation_level=None)
        connection.execute("PRAGMA synchronous = OFF")
        while not os.path.exists(sys.argv[1] + ".stop"):
            connection.execute("UPDATE runs SET note = random() WHERE rowid = 1")
            print(flush=True)
            time.sleep(0.02)"""
    with subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE) as updates:
        updates.stdout.readline()
        reading = read_runs(path, span=TimeWindow(T0, keep=1))
        (tmp_path / "runs.db.stop").touch()
        updates.stdout.read()
    assert (outcomes(reading), reading.report.records, updates.returncode) == ([(0, "ok")], 100_000, 0)


def test_a_query_that_always_spans_a_commit_is_answered(tmp_path):
    path, commits = ledger(tmp_path), []
    with writer(path) as (_, run), closing(LockFreeReader(str(path))) as peek:

        def query(connection):
            time.sleep(0.06)
            commits.append(run("INSERT INTO runs VALUES (1, 'ok', zeroblob(5000))"))
            return connection.execute("SELECT count(*), sum(length(note)) FROM runs").fetchone()

        count, size = peek.read(query, 0.25)
    assert (count, size) == (len(commits), 5000 * (len(commits) - 1))


@needs_root
def test_an_idle_wal_database_read_by_another_user_gains_no_side_files():
    with public_folder() as folder:
        path = ledger(folder, "WAL")
        os.chown(path, OWNER, OWNER)
        assert outcomes(read_runs(path)) == [(0, "ok")]
        assert in_child(lambda: outcomes(read_runs(path)), STRANGER) == [[0, "ok"]]
        assert os.listdir(folder) == ["runs.db"]
        assert in_child(lambda: bool(sql(path, INSERT)), OWNER)


@needs_root
def test_a_wal_that_another_user_may_not_read_is_not_passed_over():
    with public_folder() as folder, writer(path := ledger(folder, "WAL")) as (_, run):
        run(INSERT)
        assert outcomes(read_runs(path)) == [(0, "ok"), (1, "failed")]
        assert len(in_child(lambda: outcomes(read_runs(path)), STRANGER)) == 2
        os.chmod(f"{path}-wal", 0o600)
        (problem,) = in_child(lambda: read_runs(path).report.problems, STRANGER)
        assert "runs.db-wal can't be read: permission denied" in problem


@pytest.mark.parametrize(
    "records",
    [
        "runs",
        "keyed",
        "recent",
        "SELECT ts, status, note AS error, note AS error FROM runs ORDER BY ts DESC;",
        "SELECT 1 AS ts) AS a; ATTACH 'made.db' AS made; SELECT * FROM (SELECT 1",
        "SELECT absent FROM runs",
    ],
)
def test_a_source_reads_the_same_through_its_wal_as_after_a_checkpoint(tmp_path, records):
    path = ledger(tmp_path, "WAL")
    with writer(path) as (_, run):
        run(
            f"ALTER TABLE runs ADD error; INSERT INTO runs VALUES ({T0} + 60, 'failed', x'00ff', CAST(x'636166e9' AS TEXT));"
            "CREATE TABLE keyed (ts PRIMARY KEY, status, note, error) WITHOUT ROWID; INSERT INTO keyed SELECT * FROM runs;"
            "CREATE VIEW recent AS SELECT * FROM runs; CREATE INDEX by_time ON runs (ts)"
        )
        through_wal = read_runs(path, records=records)
    assert os.listdir(tmp_path) == ["runs.db"]
    plain = read_runs(path, records=records)
    assert (through_wal.items, through_wal.report.problems) == (plain.items, plain.report.problems)
    if " " not in records:
        assert [run.reason for run in through_wal.items] == ["", "caf\ufffd"]


def test_odd_names_and_no_writing(tmp_path):
    with closing(LockFreeReader(str(ledger(tmp_path, name="100% é?#.db")))) as peek:
        assert peek.read(lambda connection: connection.execute("SELECT status FROM runs").fetchall()) == [("ok",)]
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            peek.read(lambda connection: connection.execute("DELETE FROM runs"))
