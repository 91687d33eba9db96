"""`runroll add`, from the paths that are typed to the config that is written."""

import json
import os
import sqlite3
import time
import tomllib
from contextlib import closing

import pytest

from console.backend.connect import connect
from console.backend.local import LocalBackend
from console.model.drafts import AddRequest
from console.model.errors import ConfigError, Refused, UsageError
from tests.support import daily, daily_slot, utc

USUAL_FAILURES = ["error", "failed", "fatal", "traceback"]


def runs(last="ok", days=5, **more):
    rows = [{"started_at": utc(daily_slot(day) + 1), "status": "ok", **more} for day in reversed(range(days))]
    rows[-1]["status"] = last
    return rows


def log_of(*runs):
    """Return a log of daily runs, each given as its lines, in which {} is the time."""
    days = zip(reversed(range(len(runs))), runs, strict=True)
    return "".join(
        line.replace("{}", time.strftime("%a %b %e %H:%M:%S UTC %Y", time.gmtime(daily_slot(day) + 1 + 30 * step)))
        + "\n"
        for day, lines in days
        for step, line in enumerate(lines)
    )


GOOD = ("{} Starting backup of /srv", "sent 1,024 bytes", "{} Backup complete in 60s")


def test_a_log_a_ledger_and_a_queue_reach_the_board_in_three_commands(user):
    user.write("backup.log", log_of(GOOD, GOOD, (*GOOD[:2], "rsync error: disk full", GOOD[2]), GOOD))
    user.write_lines("runs.jsonl", runs("failed", colour="red"))
    user.write("intake.json", [{"id": "a", "status": "pending"}, {"id": "b", "status": "done"}])
    before = user.path.read_text() + "# my note"
    user.path.write_text(before)
    for name, path in (("backup", "backup.log"), ("export", "runs.jsonl"), ("blog", "intake.json")):
        assert user.add(name, path, "--yes").exit_code == 0
    assert user.path.read_text().startswith(before + "\n\n[jobs.backup]\n")
    jobs = tomllib.loads(user.path.read_text())["jobs"]
    assert jobs["backup"]["ledger"]["phrases"] == {
        "start": ["Starting backup"],
        "ok": ["Backup complete"],
        "failed": USUAL_FAILURES,
    }
    assert jobs["export"] == {"schedule": daily(), "ledger": str(user.folder / "runs.jsonl")}
    states = {job["name"]: job["state"] for job in user.json("status")["jobs"]}
    assert states == {"backup": "ok", "export": "failed", "blog": "new"}


def test_a_dry_run_shows_the_fields_the_runs_and_the_verdict_and_leaves_no_trace(user):
    user.write_lines("runs.jsonl", runs("failed", colour="blue"))
    before = user.path.read_text()
    done = user.add("job", "runs.jsonl", "--dry-run")
    for shown in (
        "started_at as start",
        "ignored: colour",
        "the rhythm of its last 5 runs",
        "· ok",
        "Verdict    ✗ failed",
        "[jobs.job]",
    ):
        assert shown in done.output
    assert (done.exit_code, user.path.read_text(), sorted(os.listdir())) == (0, before, ["config.toml", "runs.jsonl"])


@pytest.mark.parametrize(
    ("before", "options", "replies"), [((), (), None), ((), (), [""]), (["--readonly"], ["--yes"], None)]
)
def test_nothing_is_written_without_consent_or_when_readonly(user, before, options, replies):
    user.write_lines("runs.jsonl", runs())
    text = user.path.read_text()
    done = user.add("job", "runs.jsonl", *options, before=before, replies=replies)
    assert (getattr(done.exception, "exit_code", done.exit_code), user.path.read_text()) == (3, text)


@pytest.mark.parametrize(
    "ending",
    [
        "Zorp",
        "Error!",
        "Script finished",
        "done with warnings",
        "not complete",
        "Finished, exit code 3",
        "undone",
        "Rollback complete",
    ],
)
def test_no_ending_is_guessed_to_mean_success(user, ending):
    user.write("job.log", log_of(*[("{} Starting", f"{{}} {ending}")] * 4))
    assert "ok" not in user.added("job.log")["ledger"]["phrases"]
    assert user.report().state in ("ran", "failed")


def test_a_word_that_is_also_printed_in_mid_run_is_not_taken_for_the_end(user):
    whole = ("{} Starting", "{} database done", "{} files copied", "{} done")
    user.write("job.log", log_of(whole, whole, whole, whole[:2]))
    assert "ok" not in user.added("job.log")["ledger"]["phrases"]


@pytest.mark.parametrize(
    ("run", "start", "ok"),
    [
        (("=== {} ===", "Dumping 12 tables", "All done."), ["Dumping"], ["All done"]),
        (("Backup started at {}", "/srv/a", "Backup OK at {}"), ["Backup started"], ["Backup OK"]),
        (("[{}] INFO begin", "[{}] INFO job ended with exit code 0"), ["begin"], ["exit code 0"]),
        (("tar: Removing leading slash", "{}: Backup completed: db-1.tar.gz"), None, ["Backup completed"]),
        (("{} sync ok (12 files)",), None, ["sync ok"]),
    ],
)
def test_the_phrases_of_a_log_are_found(user, run, start, ok):
    user.write("job.log", log_of(*[run] * 4))
    table = user.added("job.log")
    assert (table["ledger"]["phrases"].get("start"), table["ledger"]["phrases"]["ok"]) == (start, ok)
    assert (table["schedule"], table["logs"], user.report().state) == (daily(), "job.log", "ok")


@pytest.mark.parametrize(("reply", "ok"), [("1", ["Alles klar"]), ("klar", ["klar"])])
def test_the_endings_of_a_log_are_offered(user, reply, ok):
    good = ("{} Sicherung beginnt", "{} Alles klar")
    user.write("job.log", log_of(good, (good[0], "{} Platte voll"), good, good))
    assert user.added("job.log", replies=["9", reply])["ledger"]["phrases"]["ok"] == ok
    for shown in ('1  "Alles klar" (3 of 4 runs)', '2  "Platte voll"', "there is no choice 9"):
        assert shown in user.output
    assert [run.outcome for run in user.report().runs] == ["ok", "failed", "ok", "ok"]


def test_a_result_that_is_followed_by_tidying_is_offered_too(user):
    user.write("job.log", log_of(*[(*GOOD, "removed old copies")] * 3))
    assert user.added("job.log", replies=["2"])["ledger"]["phrases"]["ok"] == ["Backup complete"]


def test_it_asks_whether_the_day_comes_first(user):
    stamps = (time.strftime("%d.%m.%Y %H:%M", time.gmtime(daily_slot(day))) for day in (2, 1, 0))
    user.write("job.log", "".join(f"{stamp} done\n" for stamp in stamps))
    assert user.added("job.log", replies=["1", ""])["ledger"]["time_format"] == "%d.%m.%Y %H:%M"
    assert user.report().state == "ok"


def test_a_source_that_is_not_understood_is_settled_in_its_own_table(user):
    user.write("job.log", log_of(GOOD, GOOD))
    user.configure('[jobs.job]  # mine\nledger = "job.log"  # its log\n\n# next\n[jobs.other]\ncommand = "true"')
    assert user.added()["ledger"]["path"] == "job.log"
    assert all(comment in user.path.read_text() for comment in ("# mine", "# its log", "# next"))
    assert user.report().state == "ok"


def test_an_unknown_word_is_asked_about_and_stays_unknown_with_no_reply(user):
    user.write_lines("runs.jsonl", runs("zorped"))
    before = user.path.read_text()
    assert (user.added("runs.jsonl")["ledger"], user.report().state) == ("runs.jsonl", "unknown")
    assert user.added(replies=["2"])["ledger"] == {"path": "runs.jsonl", "status": {"ok": ["zorped"]}}
    assert (user.report().state, user.path.read_text().startswith(before)) == ("ok", True)


def test_one_database_may_hold_both_runs_and_a_queue(user):
    with closing(sqlite3.connect(user.folder / "app.db")) as db, db:
        db.execute("CREATE TABLE history (started_at, status)")
        db.executemany("INSERT INTO history VALUES (:started_at, :status)", runs())
        db.execute("CREATE TABLE topics (id, status)")
        db.execute("INSERT INTO topics VALUES ('a', 'pending')")
    table = user.added("app.db")
    assert (table["ledger"], table["queue"]) == ("app.db", {"path": "app.db", "records": "topics"})


def test_it_asks_which_list_holds_the_runs(user):
    user.write("state.json", {"north": runs(), "south": runs("failed")})
    assert user.added("state.json", replies=["2"])["ledger"] == {"path": "state.json", "records": "south"}
    assert user.report().state == "failed"


def test_columns_with_no_header_are_not_taken_for_a_log(user):
    user.write("job.txt", "".join(f"{run['started_at']}\t{run['status']}\n" for run in runs("failed")))
    assert user.added("job.txt")["ledger"] == {"path": "job.txt", "format": "csv"}
    assert user.report().state == "failed"


def test_it_asks_for_a_schedule_that_it_cannot_find(user):
    user.write_lines("runs.jsonl", runs(days=1))
    assert user.added("runs.jsonl", replies=["sometimes", "every 1d"])["schedule"] == "every 1d"
    assert "sometimes is not a schedule" in user.output


def test_a_folder_is_looked_through(user):
    user.write_lines("app/runs.jsonl", runs())
    user.write_lines("app/runs.jsonl.1", [])
    for number, run in enumerate(runs()):
        user.write(f"app/runs/2027010{number}/manifest.json", run)
        user.write(f"app/logs/job-2027-01-0{number}.log", "text\n")
    for name in (
        "work/pending/a.md",
        "work/processing/.keep",
        "work/done/b.md",
        "heartbeat",
        "README.md",
        ".git/runs.json",
    ):
        user.write(f"app/{name}", "")
    user.write("app/settings.toml", 'state_dir = "state"\n')
    user.write("app/package.json", {"name": "app", "version": "1"})
    user.write("app/prices.csv", f"date,price\n{utc(daily_slot())},3\n")
    assert user.added("app") == {
        "schedule": daily(),
        "ledger": "app/runs.jsonl",
        "manifests": "app/runs/*/manifest.json",
        "queue": "app/work/{status}/*",
        "heartbeat": "app/heartbeat",
        "logs": "app/logs/job-*.log",
    }
    assert "prices.csv" in user.output


@pytest.mark.parametrize(
    ("name", "content", "role"),
    [
        ("a.json", {job: {"last_run": utc(daily_slot()), "last_status": "failed"} for job in "xy"}, "ledger"),
        ("a.csv", "started_at,status\n03/01/2027 03:00,failed\n", "ledger"),
        ("a.json", [{"id": "a", "status": "done"}], "queue"),
        ("a.yaml", "pending: [a]\nprocessing: []\n", "queue"),
    ],
)
def test_a_ledger_that_lacks_a_setting_is_not_taken_for_a_quiet_queue(user, name, content, role):
    user.write(name, content)
    assert user.added(name) == {role: name}


def test_another_jobs_files_in_the_folder_are_left_out(user):
    user.write_lines("data/job.jsonl", runs("failed"))
    user.write_lines("data/other.jsonl", runs())
    assert user.added("data")["ledger"] == "data/job.jsonl"


def test_a_crontab_that_is_not_installed_gives_its_schedule_and_its_log(user):
    log = user.write("out.log", log_of(GOOD, GOOD))
    user.write("crontab", f"5 4 * * * /opt/other\n{daily()} /opt/job.sh >> {log} 2>&1\n")
    table = user.added("crontab")
    assert (table["schedule"], table["ledger"]["path"], "scheduler" in table) == (daily(), "out.log", False)


def test_it_asks_which_line_of_a_crontab_is_meant(user):
    user.write("mine", "5 4 * * * /opt/one\n6 4 * * * /opt/two\n")
    assert user.added("mine", replies=["2"])["schedule"] == "6 4 * * *"


def test_a_timer_and_a_plist_give_their_schedules(user):
    user.write("a.service", "[Service]\nExecStart=/bin/true\n")
    user.write("a.timer", "[Timer]\nOnCalendar=*-*-* 04:05:00\n")
    keys = "<key>Label</key><string>b</string><key>Program</key><string>/bin/true</string>"
    user.write("b.plist", f"<plist><dict>{keys}<key>StartInterval</key><integer>600</integer></dict></plist>")
    assert [user.add(name, path, "--yes").exit_code for name, path in (("a", "a.timer"), ("b", "b.plist"))] == [0, 0]
    timer, plist = user.config().jobs
    assert ("04:05" in timer.schedule[0], plist.schedule[0].startswith("every 10m")) == (True, True)


def test_a_first_config_links_the_job_to_its_entry_and_keeps_the_hosts_other_jobs(user, monkeypatch):
    monkeypatch.setattr("console.config.jobs.STATE_DIR_AT_HOME", str(user.folder / "state"))
    log = user.write("out.log", log_of(GOOD, GOOD))
    user.host.write("/etc/cron.d/mine", f"{daily()} root /opt/dump >> {log} 2>&1\n5 4 * * * root /opt/other\n")
    user.path = user.folder / "new" / "config.toml"
    table = user.added("out.log")
    assert (table["scheduler"], "schedule" in table, "logs" in table) == ("cron:/opt/dump", False, False)
    assert [(job.name, job.discovered) for job in user.config().jobs] == [("job", False), ("other", True)]


def test_a_discovered_job_needs_no_path(user):
    user.host.write("/etc/cron.d/mine", "5 4 * * * root /opt/job\n")
    assert user.added()["scheduler"] == "cron:/opt/job"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("taken", "runs.jsonl"), "already has a job called taken"),
        (("a b", "runs.jsonl"), "can't be a job's name"),
        (("job", "nothing.log"), "there is no"),
        (("job", "https://localhost/jobs"), "not a URL"),
        (("job", "empty"), "no ledger"),
        (("job",), "no job on this host is called job"),
        (("job", "runs.jsonl", "--schedule", "61 * * * *"), "is not a schedule"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(user, arguments, message):
    user.write_lines("runs.jsonl", runs())
    (user.folder / "empty").mkdir()
    before = user.configure('[jobs.taken]\ncommand = "true"').path.read_text()
    error = user.add(*arguments, "--yes").exception
    assert (isinstance(error, UsageError), message in str(error), user.path.read_text()) == (True, True, before)


@pytest.mark.parametrize(
    "text", ['state_dir = "state"\njobs = { a = { command = "true" } }\n', "state_dir = 'state'\nwindw = 1\n"]
)
def test_a_config_that_would_not_load_is_never_written(user, text):
    user.write_lines("runs.jsonl", runs())
    user.path.write_text(text)
    assert (type(user.add("job", "runs.jsonl", "--yes").exception), user.path.read_text()) == (ConfigError, text)


def test_odd_names_line_endings_links_and_modes_survive(user):
    name = 'r[1] "é" `x`\\.jsonl'
    user.write_lines(name, runs())
    real = user.folder / "real.toml"
    real.write_bytes(b'\xef\xbb\xbfstate_dir = "state"\r\n')
    real.chmod(0o600)
    user.path.unlink()
    user.path.symlink_to(real)
    assert user.add("job", name, "--yes").exit_code == 0
    assert (user.path.is_symlink(), real.stat().st_mode & 0o777, user.report().state) == (True, 0o600, "ok")
    assert real.read_bytes().count(b"\n") == real.read_bytes().count(b"\r\n")


def test_only_the_table_that_was_shown_is_written_and_other_edits_are_kept(user):
    user.write_lines("runs.jsonl", runs())
    backend = LocalBackend(user.config())
    first, second = (backend.draft_job(AddRequest(name, ("runs.jsonl",))) for name in "ab")
    backend.add_job(first)
    backend.add_job(second)
    assert user.config().names == ("a", "b")
    third = backend.draft_job(AddRequest("c", ("runs.jsonl",)))
    user.write("runs.jsonl", json.dumps(runs()[0]) + "\n")
    with pytest.raises(Refused, match="changed meanwhile"):
        backend.add_job(third)


def test_the_backend_says_what_to_run_for_another_hosts_job(user):
    user.configure("", top='ssh_command = ["false"]\n[hosts.web1]\nssh = "ops@web1"')
    with pytest.raises(UsageError, match="ssh -t ops@web1 'runroll add blog /srv/blog'"):
        connect(user.config()).draft_job(AddRequest("web1:blog", ("/srv/blog",)))
