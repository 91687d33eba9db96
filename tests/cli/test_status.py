"""`status` and `show`, through the real command."""

import re
import subprocess
import sys
import time

import pytest

from console.text.words import iso
from tests.support import RUNROLL

AT = ("--at", "2026-06-02T12:00:00Z")
WITH_ESCAPES = "\x1b[2J\x1b]0;title\x07\x1bc\x9b31m\x00\u202e open [/srv/out] | failed"


@pytest.fixture
def jobs(site):
    runs = [("late", "2026-06-02T08:47:00Z", "ok"), ("broken", "2026-06-02T08:00:00Z", "failed")]
    site.write_lines(
        "runs.jsonl",
        [
            {"job": job, "started_at": at, "status": word, "error": WITH_ESCAPES * (word != "ok")}
            for job, at, word in runs
        ],
    )
    site.write("queue.json", [{"id": WITH_ESCAPES, "status": "Pending"}])
    return site.configure(
        'schedule = "0 8 * * *"\nledger = "runs.jsonl"\n[jobs.late]\n[jobs.broken]\nqueue = "queue.json"'
    )


def test_status_as_json_is_worst_first_and_exits_1(jobs):
    board = jobs.json("status", *AT)
    assert (board["version"], board["at"], jobs.run("status", *AT).returncode) == (1, AT[1], 1)
    assert [(job["name"], job["state"], job["last_run"], job["next_slot"]) for job in board["jobs"]] == [
        ("broken", "failed", "2026-06-02T08:00:00Z", "2026-06-03T08:00:00Z"),
        ("late", "late", "2026-06-02T08:47:00Z", "2026-06-03T08:00:00Z"),
    ]


def test_show_lists_slots_runs_entries_and_sources(jobs):
    shown = jobs.json("show", "late", *AT)
    assert shown["slots"] == [
        {
            "scheduled": "2026-06-02T08:00:00Z",
            "started": "2026-06-02T08:47:00Z",
            "outcome": "ok",
            "late": True,
            "reason": "started 47m late",
            "mark": None,
        }
    ]
    assert (shown["sources"][0]["format"], shown["sources"][0]["inferred"]["start"]) == ("jsonl", "started_at")
    assert jobs.json("show", "broken", *AT)["entries"][0]["status"] == "Pending"
    assert jobs.run("show", "late", *AT).returncode == 0


def test_since_widens_the_window(jobs):
    assert [
        len(jobs.json("show", "late", "--at", "2026-06-05 12:00Z", *more)["slots"]) for more in ((), ("--since", "7d"))
    ] == [1, 4]


def test_markdown_has_skipped_or_late_only_when_something_was(jobs):
    assert (
        "| late | 2026-06-02 08:00 UTC | 2026-06-02 08:47 UTC | ran late |"
        in jobs.run("status", "--format", "markdown", *AT).stdout
    )
    assert "Skipped or late" not in jobs.run("status", "--format", "markdown", "--at", "2026-06-02T08:02Z").stdout


def test_prometheus_output_is_well_formed(jobs):
    lines = jobs.run("status", "--format", "prometheus", *AT).stdout.splitlines()
    assert 'runroll_job_state{name="broken",state="failed"} 1' in lines
    assert all(re.fullmatch(r"# .*|runroll_\w+(\{.*\})? [\d.]+", line) for line in lines)


@pytest.mark.parametrize(
    "command",
    [
        ("status",),
        ("status", "--json"),
        ("status", "--format", "markdown"),
        ("show", "broken"),
        ("show", "broken", "--json"),
    ],
)
def test_no_escape_reaches_plain_output(jobs, command):
    printed = jobs.run(*command, *AT).stdout
    assert "/srv/out" in printed
    assert not re.search("[\x00-\x09\x0b-\x1f\x80-\x9f\u202e]", printed)


def test_with_no_terminal_the_console_prints_status(jobs):
    assert "broken" in jobs.run().stdout


@pytest.mark.parametrize(
    ("arguments", "message"), [(("show", "lat"), "did you mean late?"), (("status", "--at", "soon"), "not a time")]
)
def test_bad_usage_exits_2_and_says_why(jobs, arguments, message):
    done = jobs.run(*arguments)
    assert (done.returncode, message in done.stderr) == (2, True)


def test_the_ascii_option_leaves_only_ascii(jobs):
    assert jobs.run("--ascii", "show", "broken", *AT).stdout.isascii()


def test_verify_asks_the_probes_that_a_refresh_does_not(site):
    site.write_lines("runs.jsonl", [{"started_at": iso(time.time()), "status": "ok"}])
    site.configure('[jobs.job]\nledger = "runs.jsonl"\ndone_when = { command = "touch asked; false" }')
    assert (site.json("show", "job")["state"], (site.folder / "asked").exists()) == ("ok", False)
    assert site.json("show", "job", "--verify")["state"] == "mismatch"


@pytest.mark.parametrize("command", [("status",), ("run", "job")])
def test_the_quick_commands_load_nothing_heavy(site, command):
    site.configure('[jobs.job]\nschedule = "@daily"\ncommand = "true"').run(*command)
    loaded = subprocess.run([sys.executable, "-v", *site.command(*command)[1:]], capture_output=True, text=True).stderr
    assert "import 'console.status.assessment'" in loaded
    assert not re.findall(r"import '(textual|httpx|rich|sqlite_utils|psutil|dateutil|humanize)'", loaded)


def test_version_help_and_completion(jobs):
    assert subprocess.run([*RUNROLL, "--version"], capture_output=True, text=True).stdout.startswith(
        "runroll, version "
    )
    assert "runroll reset blog" in jobs.run("--help").stdout
    words = {
        "_RUNROLL_COMPLETE": "bash_complete",
        "COMP_WORDS": f"runroll --config {jobs.path} show br",
        "COMP_CWORD": "4",
    }
    assert jobs.run(env=words).stdout == "plain,broken\n"
