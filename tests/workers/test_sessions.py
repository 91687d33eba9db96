"""Entries that a session or a lock owns, in real PostgreSQL and MariaDB servers."""

import time

import pytest

from console.model.errors import RunrollError
from console.model.job import Job
from console.records import edits
from console.records.reader import SourceReader
from tests.databases import source_in
from tests.support import wait_for

QUEUE = "CREATE TABLE jobs (id SERIAL, status varchar(20) DEFAULT 'pending', locked_by text, locked_at MOMENT, own int)"
OWN_NUMBER = {"postgres": "pg_backend_pid()", "mysql": "connection_id()"}
LOCK = {"postgres": "pg_advisory_lock({})", "mysql": "get_lock('{}', 0)"}
KILL = {"postgres": "SELECT pg_terminate_backend({})", "mysql": "KILL {}"}


def claim(database, id, by="w"):
    """Claim an entry in a session of its own, which also takes the entry's lock. Return the session's number."""
    session, own = database.session(), OWN_NUMBER[database.dialect]
    session(f"SELECT {LOCK[database.dialect].format(id)}")
    session(f"INSERT INTO jobs VALUES ({id}, 'processing', '{by}', now(), {own})")
    return session(f"SELECT {own}")[0][0]


def configure(site, queue):
    site.write("beat", "")
    site.configure(f'[jobs.job]\ntype = "worker"\nheartbeat = {{ path = "beat", max_age = "1h" }}\nqueue = {queue}')


def verdict(site, id):
    return site.json("reset", "job", "--entry", str(id), "--dry-run")["verdict"]


@pytest.mark.parametrize("owner", ['session = "own"', 'lock = "id"'])
def test_an_entry_is_stuck_once_its_session_or_lock_is_gone(database, site, owner):
    database.sql(QUEUE)
    large = 2**40 + 2**31 + 1
    doomed = [claim(database, 1), claim(database, 2, by="elsewhere:7")]
    claim(database, large)
    claim(database, -large)
    configure(site, database.setting("jobs", f"fields = {{ {owner} }}"))
    assert site.report().findings == ()
    for number in doomed:
        database.sql(KILL[database.dialect].format(number))
    wait_for(lambda: site.report().reason == "entry 1 is still processing, with no live owner")
    assert site.json("reset", "job", "--yes")["applied"]
    assert database.sql("SELECT id FROM jobs WHERE status = 'pending'") == [(1,)]
    assert [verdict(site, id) for id in (2, large)] == ["needs_force", "blocked"]


def test_a_user_who_cannot_see_other_sessions_has_no_proof_of_death(database, site, monkeypatch):
    database.sql(QUEUE)
    claim(database, 1)
    user = database.new_user("open-sesame")
    database.sql(f"GRANT SELECT, UPDATE ON jobs TO {user}")
    monkeypatch.setenv("QUEUE_URL", database.server.url(database.name, f"{user}:open-sesame"))
    configure(site, '{ database = { env = "QUEUE_URL" }, records = "jobs", fields = { session = "own" } }')
    assert (site.open_kinds(), verdict(site, 1)) == ([], "needs_force")


def test_a_user_who_can_only_look_still_sees_a_lock_go(database, site, monkeypatch):
    database.sql(QUEUE)
    number = claim(database, 1)
    user = database.new_user("open-sesame")
    database.sql(f"GRANT SELECT ON jobs TO {user}")
    monkeypatch.setenv("QUEUE_URL", database.server.url(database.name, f"{user}:open-sesame"))
    configure(site, '{ database = { env = "QUEUE_URL" }, records = "jobs", fields = { lock = "id" } }')
    assert site.open_kinds() == []
    database.sql(KILL[database.dialect].format(number))
    wait_for(lambda: site.open_kinds() == ["stuck"])


def test_a_lock_that_is_taken_after_the_plan_stops_the_reset(database, tmp_path):
    database.sql(QUEUE)
    database.sql("INSERT INTO jobs (id, status) VALUES (1, 'processing')")
    source = source_in(database, "queue", "jobs", fields=(("lock", "id"),))
    edit = edits.EntryEdit(source, "pending")
    targets = [edit.target(entry) for entry in SourceReader().entries(source, "job").items]
    database.session()(f"SELECT {LOCK[database.dialect].format(1)}")
    with pytest.raises(RunrollError, match="no longer as planned"):
        edits.EditBatch(edit, edits.EditWorkspace(Job("job"), str(tmp_path))).apply(targets)


def test_a_lease_is_judged_by_the_servers_clock(database, site, monkeypatch):
    database.sql("CREATE TABLE jobs (id SERIAL, status varchar(20), locked_by text, locked_until MOMENT)")
    database.sql("INSERT INTO jobs VALUES (1, 'processing', 'w', now() + INTERVAL '5' MINUTE)")
    configure(site, database.setting("jobs"))
    assert site.report(now=time.time() + 600).state == "stale"
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 600)
    assert site.report().findings == ()
