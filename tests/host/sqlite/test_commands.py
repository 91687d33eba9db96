"""What the commands say of a database in each state, and that they leave no trace."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.host.sqlite.writers import JOURNALLED, file_contents, make_ledger, spilling_update, writer_process
from tests.records.samples import needs_root, sql

TABLE = '[jobs.job]\nledger = { path = "data/runs.db", records = "runs" }'


def failed_ledger(site, mode):
    (site.folder / "data").mkdir()
    return make_ledger(site.configure(TABLE).folder / "data", mode, status="failed", time=time.time() - 60)


def state_and_reason(site):
    (job,) = site.json("status")["jobs"]
    return job["state"], job["reason"]


@pytest.mark.parametrize("mode", JOURNALLED)
def test_an_uncommitted_success_hides_no_failure_whether_its_writer_lives_or_dies(site, mode):
    path = failed_ledger(site, mode)
    with writer_process(path) as (process, run):
        run(f"PRAGMA journal_mode = {mode}; UPDATE runs SET note = 'x'; {spilling_update('ok')}")
        files = file_contents(path.parent)
        assert state_and_reason(site)[0] == "failed"
        process.kill()
    assert state_and_reason(site)[0] == "failed"
    assert file_contents(path.parent) == files


@pytest.mark.parametrize("mode", ["MEMORY", "OFF"])
def test_with_no_journal_on_disk_an_uncommitted_success_is_unknown(site, mode):
    with writer_process(failed_ledger(site, mode)) as (process, run):
        run(f"PRAGMA journal_mode = {mode}; {spilling_update('ok')}")
        state, reason = state_and_reason(site)
        assert (state, "locked by a writer with no journal on disk" in reason) == ("unknown", True)
        process.kill()
    state, reason = state_and_reason(site)
    assert (state, "neither finished nor undone" in reason) == ("unknown", True)


def test_status_and_run_go_on_from_a_state_database_that_a_kill_left_half_written(site):
    site.configure('[jobs.job]\nschedule = "@yearly"\ntype = "sequence"\ncommand = "echo >> effects; test -e fixed"')
    database = site.folder / "state/runroll.db"
    assert site.run("run", "job").returncode == 1
    with writer_process(database) as (process, run):
        run("PRAGMA cache_size = 1; BEGIN; UPDATE runs SET outcome = 'ok', reason = hex(zeroblob(90000))")
        process.kill()
    assert os.path.getsize(f"{database}-journal")
    assert state_and_reason(site)[0] == "failed"
    assert [run["outcome"] for run in site.json("show", "job")["runs"]] == ["failed"]
    assert site.run("audit").returncode == 0
    site.write("fixed", "")
    site.run("rerun", "job", "--yes", "--force", "--reason", "mended")
    assert (site.run("run", "job").returncode, site.read("effects")) == (0, "\n\n")


# A limit of 0 on the size of files fails every write to one, wherever it is. Pipes are exempt.
NO_WRITES = 'ulimit -f 0; exec "$@"'
BIG_SORT = (
    "SELECT ts, status FROM runs, (SELECT max(data) FROM (SELECT DISTINCT data FROM bulk ORDER BY data LIMIT 9999))"
)


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_a_query_that_sorts_more_than_its_cache_holds_writes_no_file(site, mode):
    path = failed_ledger(site, mode)
    sql(
        path,
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 9000) INSERT INTO bulk SELECT randomblob(999) FROM n",
    )
    site.configure(f'[jobs.job]\nledger = {{ path = "data/runs.db", records = "{BIG_SORT}" }}').run("status")
    with writer_process(path) as (_, run):
        run("UPDATE runs SET note = 'x'")
        done = subprocess.run(["sh", "-c", NO_WRITES, "sh", *site.command("status", "--json")], capture_output=True)
    assert json.loads(done.stdout)["jobs"][0]["state"] == "failed"


READ_ONLY = 'mount --bind data data && mount -o remount,bind,ro data || exit 77; TMPDIR=$PWD/data exec "$@"'


@needs_root
@pytest.mark.skipif(sys.platform != "linux", reason="mounts in a private namespace")
@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_a_crashed_database_is_read_on_a_read_only_mount(site, mode):
    path = failed_ledger(site, mode)
    with writer_process(path) as (process, run):
        run(f"UPDATE runs SET status = 'ok'; UPDATE runs SET status = 'failed'; {spilling_update('ok')}")
        process.kill()
    path.with_name("runs.db-shm").unlink(missing_ok=True)
    command = ["unshare", "--mount", "sh", "-c", READ_ONLY, "sh", *site.command("status", "--json")]
    done = subprocess.run(command, cwd=site.folder, capture_output=True)
    if done.returncode == 77 or done.stderr.startswith(b"unshare"):
        pytest.skip("can't mount in a private namespace")
    assert json.loads(done.stdout)["jobs"][0]["state"] == "failed"
