"""What `add` works out without asking, and what it must still ask."""

import time

import pytest

from tests.support import daily_slot, utc


def log_of(*lines, days=3, spelling="%Y-%m-%d %H:%M:%S"):
    """Return a log of daily runs. Each line is its seconds from the start, or None for no stamp, and its text."""
    return "".join(
        ("" if seconds is None else time.strftime(f"{spelling} ", time.gmtime(daily_slot(day) + seconds))) + f"{text}\n"
        for day in reversed(range(days))
        for seconds, text in lines
    )


@pytest.mark.parametrize(
    ("start", "success", "after"),
    [
        ("Starting export", "Export complete", "Mailing the team"),
        ("Starting", "SUCCESS: job done", "Script finished"),
        ("Inicio de copia", "Copia completada", "Avisando al equipo"),
    ],
)
def test_a_success_after_which_no_time_passes_is_the_default(user, start, success, after):
    user.write("job.log", log_of((0, start), (9, success), (9, after)))
    assert user.added("job.log")["ledger"]["phrases"]["ok"] == [success]
    assert user.report().state == "ok"


@pytest.mark.parametrize(
    "lines",
    [
        [(9, "Export complete"), (9, "Uploading"), (15, "Bye")],
        [(9, "Export complete"), (None, "Uploading")],
        [(9, "Download complete"), (9, "Bye")],
        [(9, "Export not complete"), (9, "Bye")],
        [(9, "Export complete with warnings"), (9, "Bye")],
        [(9, "OK"), (9, "OK"), (9, "Bye")],
    ],
)
def test_a_success_that_may_be_one_steps_is_not_the_default(user, lines):
    user.write("job.log", log_of((0, "Starting export"), *lines))
    assert "ok" not in user.added("job.log")["ledger"]["phrases"]


@pytest.mark.parametrize(
    ("dates", "time_format"),
    [
        (("11/02/2026", "16/02/2026"), "%d/%m/%Y %H:%M"),
        (("02/11/2026", "02/16/2026"), "%m/%d/%Y %H:%M"),
        (("02/11/2026", "03/11/2026"), None),
        (("13/02/2026", "02/14/2026"), None),
        (("26/02/11", "26/02/12"), None),
    ],
)
def test_the_day_is_asked_for_unless_a_stamp_shows_it(user, dates, time_format):
    user.write("job.log", "".join(f"{date} 08:00 done\n" for date in dates))
    assert user.added("job.log")["ledger"].get("time_format") == time_format
    assert ("Which comes first" in user.output) == (time_format is None)


def test_a_log_that_begins_in_mid_run_gives_its_real_start(user):
    run = "2026-02-16 08:00:0{0} Starting import\nIMPORTER\n2026-02-16 08:00:0{0} done\n"
    user.write("job.log", "".join(map(run.format, (1, 2, 3))).partition("\n")[2])
    assert user.added("job.log")["ledger"]["phrases"]["start"] == ["Starting import"]


def test_it_says_that_a_log_with_no_times_gives_only_its_last_run(user):
    user.write("job.log", "REPORT 2026-02-15\nall done\nREPORT 2026-02-16\nall done\n")
    user.added("job.log")
    assert "the file's mtime, as no line has a time of day" in user.output


@pytest.mark.parametrize(
    ("reply", "settings"), [("1", {"status": {"waiting": [""]}}), ("2", {"fields": {"status": "shelf"}})]
)
def test_it_asks_about_a_queue_with_no_status(user, reply, settings):
    user.write("queue.json", [{"id": "a", "shelf": "top"}, {"id": "b", "shelf": "top"}])
    assert (
        user.added("queue.json", replies=[reply, *[""] * (reply == "2")])["queue"] == {"path": "queue.json"} | settings
    )


@pytest.mark.parametrize("word", ["failed", "walled_off"])
def test_the_parts_that_a_run_lists_are_not_a_queue(user, word):
    parts = [{"name": "a", "status": "ok"}, {"name": "b", "status": word}]
    user.write("last_run.json", {"timestamp": utc(daily_slot(0)), "results": parts})
    assert list(user.added("last_run.json")) == ["ledger"]
