"""`runroll add` with a database's URL."""

from tests.databases import plain
from tests.support import daily, daily_slot, utc


def make_tables(database):
    database.sql("CREATE TABLE job_runs (id SERIAL, job text, started_at MOMENT, status text)")
    database.sql("CREATE TABLE tasks (id SERIAL, status text, locked_by text)")
    database.sql("CREATE TABLE customers (id SERIAL, email text, status text)")
    database.sql("CREATE TABLE prices (id SERIAL, cents int)")
    database.insert("customers", [{"status": "gold"}])
    database.insert(
        "job_runs", [{"job": "job", "started_at": plain(utc(daily_slot(day) + 2)), "status": "ok"} for day in range(8)]
    )


def test_the_likely_tables_are_offered_and_those_that_are_chosen_are_added(user, database):
    make_tables(database)
    table = user.added(database.url, replies=["1 2"])
    assert "job_runs, as a ledger of runs" in user.output and "tasks, as a queue" in user.output
    assert "customers" not in user.output and "prices" not in user.output
    ledger, queue = ({"database": database.url, "records": name} for name in ("job_runs", "tasks"))
    assert (table, user.job()["state"]) == ({"schedule": daily(), "ledger": ledger, "queue": queue}, "ok")


def test_a_url_with_a_password_is_taken_only_from_a_secret(user, database):
    make_tables(database)
    refused = user.add("job", database.server.url(database.name, "ops:hunter22"), "--yes")
    assert ("file:PATH" in str(refused.exception), "hunter22" in f"{refused.exception}{refused.output}") == (
        True,
        False,
    )
    user.write("url", database.url)
    assert user.added("file:url") == {
        "schedule": daily(),
        "ledger": {"database": {"file": "url"}, "records": "job_runs"},
    }
