"""The fields of a queue's entries, as the console is given them."""

import json
import sqlite3
from contextlib import closing

import pytest

from console.backend.local import LocalBackend
from console.records.entry_fields import safe_fields
from tests.actions.test_reset import FORMATS, configure_crashed_job


def test_secrets_are_masked_at_any_depth_and_in_json_that_is_kept_as_text():
    payload = {"to": "ana", "apiKey": "abc", "headers": {"Authorization": "Token x", "X-Auth": "y"}, "pins": [1]}
    record = {"password": {"old": "a"}, "payload": json.dumps(payload), "db": "pg://u:pw@h/d", "blob": b"\x80secret"}
    assert dict(safe_fields(record)) == {
        "password": "***",
        "payload.to": "ana",
        "payload.apiKey": "***",
        "payload.headers.Authorization": "***",
        "payload.headers.X-Auth": "***",
        "payload.pins.0": "1",
        "db": "pg://***@h/d",
        "blob": "(7 bytes)",
    }


def test_a_vast_entry_is_cut_and_says_so():
    fields = safe_fields({"text": "\x1b" + "x" * 10**6, "list": list(range(10**5))})
    assert (len(fields), len(fields[0][1]), fields[0][1][0], fields[-1][0]) == (61, 500, "\ufffd", "...")


@pytest.mark.parametrize("queue", [*FORMATS[:3], "queue.csv"])
def test_each_format_gives_the_fields_and_crashes_of_the_entries_asked_for(site, queue):
    details = LocalBackend(configure_crashed_job(site, queue).config()).queue_details("job", ["b", "c", "gone"])
    assert (set(details.fields), dict(details.fields["c"])) == ({"b", "c"}, {"id": "c", "status": "pending"})
    assert (details.crashes, details.problems) == ({"b": 1, "c": 0}, ())


def test_a_table_gives_the_columns_that_the_board_does_not_read(site):
    with closing(sqlite3.connect(site.folder / "q.db")) as database:
        database.executescript("CREATE TABLE q (id, status, title); INSERT INTO q VALUES (1, 'todo', 'Spring sale')")
    backend = LocalBackend(site.configure('[jobs.job]\nqueue = "q.db"').config())
    assert ("title", "Spring sale") in backend.queue_details("job", ["1"]).fields["1"]
    (site.folder / "q.db").write_text("no database")
    assert backend.queue_details("job", ["1"]).problems
