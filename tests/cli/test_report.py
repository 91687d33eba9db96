"""`report`, and what the board says of labels and queues, through the real command."""

import pytest

from tests.support import DAY, at, utc

AT = ("--at", "2026-06-08T12:00:00Z")
FIRST = at("2026-06-02T04:00:00Z")  # the first of the week's seven slots
DAILY = '[jobs.job]\nschedule = "0 4 * * *"\nledger = "runs.jsonl"\n'
LABELS = 'description = "Dumps the shop"\nowner = "data team"\nrunbook = "https://wiki.example/dump"\ntags = "db"\n'


def run(day, status="ok", took=60, late=0):
    start = FIRST + day * DAY + late
    return {"started_at": utc(start), "ended_at": utc(start + took), "status": status}


def report(site, rows, config=DAILY, *arguments):
    site.write_lines("runs.jsonl", rows)
    return site.configure(config).json("report", *AT, *arguments)["jobs"][0]


def counts(job):
    return [job[name] for name in ("slots", "ok", "failed", "missed")]


WEEK = [run(-3), run(-1), run(0), run(1, "failed", 5), run(3, took=62), run(4, late=1800, took=120), run(5, took=120)]
WEEK += [run(6, "failed", 900), run(6, took=120, late=3600)]


def test_a_week_in_figures(site):
    job = report(site, WEEK)
    assert counts(job) == [7, 5, 1, 1]
    assert (job["late"], job["failed_runs"], job["lateness"]) == (2, 2, {"usual": 0, "worst": 3600})
    assert (job["duration"], job["trend"]) == ({"usual": 120, "worst": 900}, 0.967)
    # The failure and the miss after it are one outage.
    assert (job["recoveries"], job["time_to_recover"]["worst"]) == (2, 2 * DAY + 62)
    assert (job["unrecovered_since"], job["unread"], job["counted_from"]) == (None, [], None)


def test_text_and_markdown_have_the_figures_and_their_charts(site):
    report(site, WEEK)
    done = site.run("report", *AT)
    assert done.returncode == 0
    assert all(
        text in done.stdout for text in ("7 slots: 5 ok, 1 failed, 1 missed", "·✗○····", "▃▄▆▆▆ +97%", "2m / 15m")
    )
    assert site.run("--ascii", "report", *AT).stdout.isascii()
    assert "| job | 7 | 5 | 1 | 1 | 0 | 2 |" in site.run("report", *AT, "--format", "markdown").stdout


def test_a_job_with_an_interval_counts_its_runs_and_the_misses_in_the_period(site):
    config = DAILY.replace("0 4 * * *", "every 1d")
    assert counts(report(site, [run(-5), run(3), run(4, "failed"), run(5), run(6)], config)) == [7, 3, 1, 3]


def test_a_sequence_recovers_only_by_a_success_of_the_same_slot(site):
    job = report(site, [run(day, "failed" if day == 4 else "ok") for day in range(7)], DAILY + 'type = "sequence"')
    assert (job["time_to_recover"], job["unrecovered_since"]) == (None, utc(FIRST + 4 * DAY))


def test_trouble_from_before_the_period_still_shows(site):
    job = report(site, [run(-20, "failed")], '[jobs.job]\nledger = "runs.jsonl"')
    assert (counts(job), job["state"]) == ([0, 0, 0, 0], "failed")
    done = site.run("report", *AT)
    assert (done.returncode, "failed since" in done.stdout, "not yet" in done.stdout) == (1, True, True)


@pytest.mark.parametrize("config", [DAILY, '[jobs.job]\nledger = "runs.jsonl"', DAILY + "grace = 5"])
def test_what_cannot_be_read_is_said_and_is_never_a_clean_count(site, config):
    site.configure(config)
    job, done = site.json("report", *AT)["jobs"][0], site.run("report", *AT)
    assert (job["state"], bool(job["unread"]), job["ok"], job["failed"]) == ("unknown", True, None, None)
    assert done.returncode == site.run("status", *AT).returncode != 0
    assert "1 job not fully counted" in done.stdout
    assert "not read: " in done.stdout


def test_a_history_shorter_than_the_period_is_said(site):
    assert report(site, [run(5), run(6)])["counted_from"] == utc(FIRST + 5 * DAY)


def test_a_heartbeat_alone_gives_no_counts(site):
    site.write("beat", "")
    site.configure('[jobs.job]\nheartbeat = { path = "beat", max_age = "1h" }')
    assert counts(site.json("report")["jobs"][0]) == [None] * 4


def test_a_tag_chooses_the_jobs_and_bad_options_are_errors(site):
    assert report(site, WEEK, f'[jobs.bad]\nledger = "none"\n{DAILY}{LABELS}', "--tag", "db")["name"] == "job"
    options = [("--tag", "db"), (), ("--tag", "bd"), ("--since", "2030-01-01")]
    assert [site.run("report", *AT, *each).returncode for each in options] == [0, 1, 2, 2]


def test_labels_failed_entries_and_the_oldest_wait_show_in_every_form(site):
    entries = [{"id": "a", "status": "error"}, {"id": "b", "status": "todo", "created_at": "2026-06-08T09:00:00Z"}]
    site.write("queue.json", entries)
    report(site, WEEK, f'{DAILY}{LABELS}queue = "queue.json"\n[jobs.torn]\nqueue = "gone.json"')
    job = site.job("job", *AT)
    assert [job[key] for key in ("description", "owner", "tags")] == ["Dumps the shop", "data team", ["db"]]
    figures = {"waiting": 1, "failed": 1, "oldest_wait": 10800}
    assert job["queue"] == {"complete": True, "counts": {"error": 1, "todo": 1}, **figures}
    assert site.job("torn", *AT)["queue"] == {"complete": False, "counts": {}, **dict.fromkeys(figures)}
    for command in (["status"], ["status", "--format", "markdown"], ["show", "job"]):
        text = site.run(*command, *AT).stdout
        assert all(
            each in text
            for each in ("Dumps the shop", "data team", "wiki.example/dump", "1 failed, 1 waiting, oldest 3h")
        )
    metrics = site.run("status", "--format", "prometheus", *AT).stdout.splitlines()
    assert 'runroll_queue_entries{name="job",phase="failed"} 1' in metrics
    assert 'runroll_queue_oldest_wait_seconds{name="job"} 10800.0' in metrics
    assert [line for line in metrics if "queue" in line and "torn" in line] == ['runroll_queue_complete{name="torn"} 0']
