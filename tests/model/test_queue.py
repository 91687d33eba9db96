"""A queue's figures, from real files."""

import os
import sqlite3

from console.model.queue import queue_figures
from tests.support import at

NOW = at("2026-06-02T12:00:00Z")


def figures(site, queue):
    report = site.configure(f"[jobs.job]\nqueue = {queue}").report()
    return queue_figures(report.entries, report.sources)


def test_entries_are_counted_and_the_wait_runs_from_when_an_entry_was_due(site):
    entries = [
        {"id": "old", "status": "done", "created_at": "2026-01-01T00:00:00Z"},
        {"id": "bad", "status": "error", "created_at": "2026-01-01T00:00:00Z"},
        {
            "id": "held",
            "status": "pending",
            "created_at": "2026-01-01T00:00:00Z",
            "available_at": "2026-06-02T11:00:00Z",
        },
        {"id": "next", "status": "pending", "created_at": "2026-06-02T10:00:00Z"},
    ]
    site.write("queue.json", entries)
    queue = figures(site, '"queue.json"')
    assert [(each.status, each.count) for each in queue.counts] == [("done", 1), ("error", 1), ("pending", 2)]
    assert (queue.waiting, queue.failed, queue.oldest_wait(NOW), queue.is_complete) == (2, 1, 7200, True)
    assert queue.oldest_wait(NOW - 86400) == 0


def test_a_wait_is_unknown_without_times_and_none_without_waiting_entries(site):
    site.write("queue.json", [{"id": "a", "status": "pending", "created_at": "soon"}])
    queue = figures(site, '"queue.json"')
    assert (queue.oldest_wait(NOW), queue.undated) == (None, 1)
    site.write("queue.json", [{"id": "a", "status": "done"}])
    assert figures(site, '"queue.json"').oldest_wait(NOW) == 0


def test_an_entry_that_is_a_file_has_waited_since_it_was_written(site):
    os.utime(site.write("queue/pending/a.json", {"title": "A"}), (NOW - 60, NOW - 60))
    assert figures(site, '"queue/{status}/{id}.json"').oldest_wait(NOW) == 60


def test_the_column_for_the_time_can_be_named(site):
    with sqlite3.connect(site.folder / "q.db") as database:
        database.executescript(
            "CREATE TABLE q (id, status, born); INSERT INTO q VALUES (1, 'todo', '2026-06-02 11:00:00')"
        )
    database.close()
    assert figures(site, '{ path = "q.db", fields = { queued = "born" } }').oldest_wait(NOW) == 3600


def test_the_figures_of_a_queue_that_was_not_read_say_so(site):
    site.write("queue.json", "[{")
    assert not figures(site, '"queue.json"').is_complete
    assert not queue_figures([], []).is_complete
