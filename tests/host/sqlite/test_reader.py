"""The lock-free reader sees only committed data beside real writers, and never gets in their way."""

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
from tests.host.sqlite.writers import (
    INSERT,
    JOURNALLED,
    MODES,
    file_contents,
    make_ledger,
    spilling_update,
    writer_process,
)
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


def read_once(path, query="SELECT status FROM runs", timeout=2):
    with closing(LockFreeReader(str(path))) as database:
        return database.read(lambda connection: connection.execute(query).fetchall(), timeout)


def refresh_and_read(reader, path):
    reader.begin()
    return reader.runs(Source("ledger", str(path)), "blog", ALL)


@pytest.mark.parametrize("locking", ["NORMAL", "EXCLUSIVE"])
@pytest.mark.parametrize("mode", JOURNALLED)
def test_each_commit_is_seen_at_once_and_an_open_transaction_never(tmp_path, mode, locking):
    reader, path = SourceReader(), make_ledger(tmp_path, mode)
    with writer_process(path) as (_, run):
        run(f"PRAGMA locking_mode = {locking}; PRAGMA journal_mode = {mode}")
        for before, after in [("ok", "failed"), ("failed", "ok"), ("ok", "failed")]:
            run(spilling_update(after))
            during_transaction = refresh_and_read(reader, path)
            assert (outcomes(during_transaction), during_transaction.report.as_of) == ([(0, before)], None)
            assert read_once(path) == [(before,)]
            run("COMMIT")
            assert outcomes(refresh_and_read(reader, path)) == [(0, after)]
    assert set(os.listdir(tmp_path)) <= {"runs.db", "runs.db-journal"}


@pytest.mark.parametrize("mode", ["MEMORY", "OFF"])
def test_with_no_journal_on_disk_the_last_good_data_stays_with_its_age_for_a_while(tmp_path, monkeypatch, mode):
    reader, path, before = SourceReader(), make_ledger(tmp_path), time.time()
    assert refresh_and_read(reader, path).report.as_of is None
    with writer_process(path) as (_, run):
        after = time.time()
        run(f"PRAGMA journal_mode = {mode}; {spilling_update('failed')}")
        during_transaction = refresh_and_read(reader, path)
        assert outcomes(during_transaction) == [(0, "ok")]
        assert before <= during_transaction.report.as_of <= after
        monkeypatch.setattr(reader_module, "TRUSTED_FOR", 0)
        assert "runs.db is locked by a writer with no journal on disk" in refusal(refresh_and_read(reader, path))
        run("COMMIT")
    reading = refresh_and_read(reader, path)
    assert (outcomes(reading), reading.report.as_of) == ([(0, "failed")], None)


def test_a_journal_that_an_earlier_writer_left_is_not_trusted_for_a_writer_that_keeps_none(tmp_path):
    path = make_ledger(tmp_path, "PERSIST")
    with writer_process(path) as (_, run):
        run(f"PRAGMA journal_mode = MEMORY; {spilling_update('failed')}")
        assert (tmp_path / "runs.db-journal").exists()
        with pytest.raises(DatabaseBusyError, match="no journal on disk"):
            read_once(path, timeout=0.05)


def test_a_lock_that_has_changed_nothing_since_the_last_read_does_not_stop_the_next(tmp_path):
    path = make_ledger(tmp_path)
    with writer_process(path) as (_, run), closing(LockFreeReader(str(path))) as database:
        for statement in ("SELECT 1", "BEGIN EXCLUSIVE"):
            run(statement)
            assert database.read(lambda connection: connection.execute("SELECT status FROM runs").fetchall()) == [
                ("ok",)
            ]


@needs_root
@pytest.mark.parametrize(("mode", "expected"), [("DELETE", "[('failed',)]"), ("MEMORY", "no journal on disk")])
def test_a_reader_who_can_not_see_the_writers_files_goes_by_the_age_of_the_journal(mode, expected):
    def read_or_describe_failure():
        try:
            return str(read_once(path, timeout=0.05))
        except DatabaseBusyError as busy:
            return str(busy)

    with public_folder() as folder, writer_process(path := make_ledger(folder, "PERSIST")) as (_, run):
        time.sleep(0.02)
        run(f"PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = {mode}; UPDATE runs SET status = 'failed'")
        assert expected in in_child(read_or_describe_failure, STRANGER)


def test_a_live_writers_commit_with_a_bad_checksum_is_not_passed_over(tmp_path):
    path = make_ledger(tmp_path, "WAL")
    with writer_process(path) as (_, run):
        run(f"PRAGMA locking_mode = EXCLUSIVE; {INSERT}")
        with open(f"{path}-wal", "r+b") as wal:
            os.pwrite(wal.fileno(), bytes(16), 32 + 8)
        with pytest.raises(DatabaseBusyError, match="can't be verified"):
            read_once(path, timeout=0.05)


@pytest.mark.parametrize("seed", range(32))
def test_what_is_read_is_what_sqlite_itself_would_recover(tmp_path, seed):
    """One LockFreeReader follows a random series of transactions. In the end the writer is killed."""
    rng, folder = random.Random(seed), tmp_path / "db"
    folder.mkdir()
    path, mode = folder / "runs.db", JOURNALLED[seed % 4]
    everything = "SELECT rowid, n, length(data), hex(substr(data, -4)) FROM t ORDER BY rowid"
    sql(
        path,
        f"PRAGMA page_size = {rng.choice([512, 4096, 65536])}; PRAGMA auto_vacuum = {rng.randrange(2)};"
        "CREATE TABLE t (n, data); CREATE INDEX by_n ON t (n)",
    )

    # In a WAL, some versions of SQLite follow a ROLLBACK TO with frames that their own recovery rejects.
    savepoint_ends = ["RELEASE s"] if mode == "WAL" else ["RELEASE s", "ROLLBACK TO s"]

    def change():
        series = f"WITH s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s LIMIT {rng.randrange(1, 80)})"
        insert = f"INSERT INTO t {series} SELECT i, CAST(printf('%.*c', {rng.randrange(9000)}, 'x') AS BLOB) FROM s"
        update = f"UPDATE t SET n = n + 1, data = zeroblob({rng.randrange(4, 5000)}) WHERE n % 3 = {rng.randrange(3)}"
        return rng.choice([insert, insert, update, f"DELETE FROM t WHERE n % 2 = {rng.randrange(2)}"])

    with closing(LockFreeReader(str(path))) as database, writer_process(path) as (process, run):

        def read(query):
            return database.read(lambda connection: connection.execute(query).fetchall(), 0.1)

        run(
            f"PRAGMA locking_mode = {rng.choice(['NORMAL', 'EXCLUSIVE'])}; PRAGMA journal_mode = {mode};"
            f"PRAGMA synchronous = {rng.choice(['OFF', 'NORMAL'])}; PRAGMA cache_size = 2;"
            f"PRAGMA wal_autocheckpoint = {rng.choice([20, 1000])}; INSERT INTO t VALUES (0, x'00')"
        )
        for _ in range(6):
            committed = run(everything)
            assert str(read(everything)) == committed
            run(f"BEGIN; {change()}; SAVEPOINT s; {change()}; {rng.choice(savepoint_ends)}")
            assert str(read(everything)) == committed
            run(rng.choice(["COMMIT", "COMMIT", "ROLLBACK", "COMMIT; VACUUM", "COMMIT; PRAGMA wal_checkpoint"]))
        committed = run(everything)
        run(f"BEGIN; {change()}; {change()}")
        process.kill()
        process.wait()
        if rng.randrange(2):
            (folder / "runs.db-shm").unlink(missing_ok=True)
        files = file_contents(folder)
        assert (str(read(everything)), read("PRAGMA integrity_check")) == (committed, [("ok",)])
        assert file_contents(folder) == files
    assert read_once(path, everything) == rows(shutil.copytree(folder, tmp_path / "copy") / "runs.db", everything)


@pytest.mark.parametrize(
    ("place", "count"), [(-1, 3), (-4096 - 24 - 1, 2), (40, 1), (10, 1)], ids=["last", "middle", "first", "header"]
)
def test_a_wal_counts_up_to_its_first_bad_byte_after_a_power_cut(tmp_path, place, count):
    path, wal = make_ledger(tmp_path, "WAL"), tmp_path / "runs.db-wal"
    with writer_process(path) as (process, run):
        run(f"{INSERT}; {INSERT}; {INSERT}")
        process.kill()
    damaged = bytearray(wal.read_bytes())
    damaged[place] ^= 1
    wal.write_bytes(damaged)
    assert read_once(path, "SELECT count(*) FROM runs") == [(count,)]
    assert rows(path, "SELECT count(*) FROM runs") == [(count,)]


@pytest.mark.parametrize(("is_there", "status"), [(True, "ok"), (False, "failed")])
def test_a_commit_over_several_databases_stands_once_its_super_journal_is_gone(tmp_path, is_there, status):
    path, journal, super_journal = make_ledger(tmp_path), tmp_path / "runs.db-journal", tmp_path / "main.db-mj0A1B2C9D3"
    with writer_process(path) as (_, run):
        run("PRAGMA synchronous = OFF; BEGIN; UPDATE runs SET status = 'failed'")
        old_pages = journal.read_bytes()
        run("COMMIT")
    name = bytes(super_journal)
    trailer = (2**18 + 1).to_bytes(4) + name + len(name).to_bytes(4) + sum(name).to_bytes(4) + old_pages[:8]
    journal.write_bytes(old_pages + trailer)
    if is_there:
        super_journal.write_bytes(bytes(journal) + b"\0")
    assert read_once(path) == [(status,)]
    assert rows(path, "SELECT status FROM runs") == [(status,)]


@pytest.mark.parametrize("mode", MODES)
def test_a_writer_can_do_anything_in_the_middle_of_a_read(tmp_path, mode):
    """A console may be suspended in the middle of a read."""
    path = make_ledger(tmp_path, mode)
    with writer_process(path) as (process, run), closing(LockFreeReader(str(path))) as database:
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

        assert database.read(query) == [("ok",), ("failed",), ("failed",), ("failed",)]
    assert set(os.listdir(tmp_path)) <= {"runs.db", "runs.db-journal"}


@pytest.mark.parametrize("reconnects", [True, False])
@pytest.mark.parametrize("mode", MODES)
def test_polling_fails_no_insert_and_sees_only_whole_commits(tmp_path, mode, reconnects):
    path = make_ledger(tmp_path, mode)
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
    with (
        closing(LockFreeReader(str(path))) as database,
        subprocess.Popen([sys.executable, "-c", script, path]) as inserts,
    ):
        while inserts.poll() is None:
            sums.add(database.read(lambda connection: connection.execute("SELECT sum(ts) FROM runs").fetchone(), 20))
    assert (inserts.returncode, sums) == (0, {(sum(range(30001)),)})


def test_a_table_that_changes_during_every_scan_is_still_read(tmp_path):
    path = make_ledger(tmp_path)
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
    path, commits = make_ledger(tmp_path), []
    with writer_process(path) as (_, run), closing(LockFreeReader(str(path))) as database:

        def query(connection):
            time.sleep(0.06)
            commits.append(run("INSERT INTO runs VALUES (1, 'ok', zeroblob(5000))"))
            return connection.execute("SELECT count(*), sum(length(note)) FROM runs").fetchone()

        count, size = database.read(query, 0.25)
    assert (count, size) == (len(commits), 5000 * (len(commits) - 1))


@needs_root
def test_an_idle_wal_database_read_by_another_user_gains_no_side_files():
    with public_folder() as folder:
        path = make_ledger(folder, "WAL")
        os.chown(path, OWNER, OWNER)
        assert outcomes(read_runs(path)) == [(0, "ok")]
        assert in_child(lambda: outcomes(read_runs(path)), STRANGER) == [[0, "ok"]]
        assert os.listdir(folder) == ["runs.db"]
        assert in_child(lambda: bool(sql(path, INSERT)), OWNER)


@needs_root
def test_a_wal_that_another_user_may_not_read_is_not_passed_over():
    with public_folder() as folder, writer_process(path := make_ledger(folder, "WAL")) as (_, run):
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
    path = make_ledger(tmp_path, "WAL")
    with writer_process(path) as (_, run):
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


def test_a_name_with_uri_characters_opens_and_a_write_is_refused(tmp_path):
    with closing(LockFreeReader(str(make_ledger(tmp_path, name="100% é?#.db")))) as database:
        assert database.read(lambda connection: connection.execute("SELECT status FROM runs").fetchall()) == [("ok",)]
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            database.read(lambda connection: connection.execute("DELETE FROM runs"))
