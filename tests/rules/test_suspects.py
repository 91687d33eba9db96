"""A success, or a queue, outside `expect` is suspect. With nothing set, an odd run is only pointed out."""

import pytest

from tests.support import DAY, ago, daily, daily_slot, utc

JOB = f'[jobs.job]\nschedule = "{daily()}"\n'
USUAL = {"items": 200, "duration_s": 300}


def with_runs(site, expect, *runs):
    """Give the site a daily job whose latest slots have these records."""
    rows = [
        {"started_at": utc(daily_slot(len(runs) - number) + 1), "status": "ok", **run}
        for number, run in enumerate(runs, 1)
    ]
    site.write_lines("runs.jsonl", rows)
    return site.configure(f'{JOB}ledger = "runs.jsonl"\nexpect = {{ {expect} }}')


def with_queue(site, expect, *entries):
    site.write("queue.json", [{"id": f"e{number}", **entry} for number, entry in enumerate(entries)])
    return site.configure(f'[jobs.job]\nqueue = "queue.json"\nexpect = {{ {expect} }}')


@pytest.mark.parametrize(
    ("expect", "run", "reason"),
    [
        ("min_items = 10", {"items": 10}, None),
        ("min_items = 10", {"items": 9}, "9 items, expected at least 10"),
        ("min_items = 1", {}, "no count of items, expected at least 1"),
        ('min_duration = "1m"', {"duration_s": 60}, None),
        ('min_duration = "1m"', {"duration_s": 59}, "took 59s, expected at least 1m"),
        ('max_duration = "1m"', {"duration_s": 60}, None),
        ('max_duration = "1m"', {"duration_s": 120}, "took 2m, expected at most 1m"),
        ('max_duration = "1m"', {}, "no duration on record, so it can't be checked"),
    ],
)
def test_a_success_outside_a_limit_is_suspect(site, expect, run, reason):
    report = with_runs(site, expect, run).report()
    assert (report.state, report.attention) == (("suspect", True) if reason else ("ok", False))
    assert reason in (None, report.reason)


def test_max_duration_counts_from_the_runs_start_and_not_from_its_slot(site):
    site.write_lines("runs.jsonl", [{"started_at": utc(daily_slot() + 3600), "status": "ok", "duration_s": 5}])
    report = site.configure(f'{JOB}ledger = "runs.jsonl"\nexpect = {{ max_duration = "1m" }}').report()
    assert (report.state, report.attention) == ("late", False)


def test_only_a_good_run_closes_it(site):
    assert with_runs(site, "min_items = 1", {"items": 0}, {"items": 0}).report().findings[0].count == 2
    assert with_runs(site, "min_items = 1", {"items": 0}, {"status": "skipped"}).report().state == "suspect"
    report = with_runs(site, "min_items = 1", {"items": 0}, {"items": 1}).report(since=daily_slot(2))
    assert (report.state, [finding.recovered for finding in report.findings]) == ("ok", [True])


def test_a_wrapped_run_exits_0_and_stays_suspect_through_a_second_start_until_it_is_acked(site):
    site.configure(f"{JOB}command = 'echo items=0 > \"$RUNROLL_RESULT\"'\nexpect = {{ min_items = 1 }}")
    assert [site.run("run", "job").returncode for _ in range(2)] == [0, 0]
    assert (site.run("status").returncode, site.job()["state"]) == (1, "suspect")
    assert "job: suspect" in site.run("notify", "--dry-run").stdout
    site.run("ack", "job")
    assert site.report().state == "acked"


@pytest.mark.parametrize(
    ("earlier", "latest", "reason"),
    [
        (USUAL, {"items": 0, "duration_s": 300}, "unusual: 0 items, usually 200"),
        (USUAL, {"items": 200, "duration_s": 30}, "unusual: took 30s, usually 5m"),
        (USUAL, {"items": 1, "duration_s": 31}, "1 item, took 31s"),
        ({"items": 0, "duration_s": 300}, {"items": 0, "duration_s": 300}, "0 items, took 5m"),
    ],
)
def test_with_nothing_expected_an_odd_run_is_pointed_out_with_no_alarm(site, earlier, latest, reason):
    report = with_runs(site, "", earlier, *[USUAL] * 4, latest).report()
    assert (report.state, report.attention, report.reason) == ("ok", False, reason)
    assert not any(finding.recovered for finding in report.findings)


@pytest.mark.parametrize(
    ("expect", "state"),
    [
        ("max_waiting = 2, max_failed = 1, max_wait = '3h'", "new"),
        ("max_waiting = 1", "suspect"),
        ("max_failed = 0", "suspect"),
        ("max_wait = '1h'", "suspect"),
    ],
)
def test_a_queue_outside_a_limit_is_suspect(site, expect, state):
    statuses = ("pending", "pending", "failed", "done")
    with_queue(site, expect, *({"status": status, "created_at": ago(7200)} for status in statuses))
    assert site.report().state == state


def test_a_wait_that_cant_be_measured_is_unknown(site):
    assert with_queue(site, "max_wait = '1h'", {"status": "pending"}).report().state == "unknown"


def test_an_ack_of_failed_entries_does_not_cover_one_more(site):
    with_queue(site, "max_failed = 0", {"status": "failed"}).run("ack", "job")
    assert site.report().state == "acked"
    assert with_queue(site, "max_failed = 0", {"status": "failed"}, {"status": "failed"}).report().state == "suspect"


def suspect_sequence(site):
    """Run four slots of a wrapped sequence, of which the middle two have no items."""
    command = 'echo items=$(cat count) > "$RUNROLL_RESULT"'
    site.configure(f"{JOB}type = 'sequence'\nsafety = 'idempotent'\ncommand = '{command}'\nexpect.min_items = 1")
    for days_ago, count in ((3, "5"), (2, "0"), (1, "0"), (0, "5")):
        site.write("count", count)
        assert site.run_shifted(-days_ago * DAY, "run", "job").returncode == 0
    return site


def rerun(site, days_ago):
    done = site.run("rerun", "job", "--slot", utc(daily_slot(days_ago)), "--yes", "--wait", "--force", "--reason", "x")
    assert done.returncode == 0, done.stdout


def test_only_a_good_run_of_that_very_slot_or_a_mark_closes_it_in_a_sequence(site):
    [finding] = [each for each in suspect_sequence(site).report().findings if each.open]
    assert (finding.kind, finding.count, site.report().open_slot) == ("suspect", 2, None)
    assert site.run("start", "job", "--yes", "--wait").returncode == 0
    rerun(site, 2)
    assert [(each.count, each.run.slot) for each in site.report().findings if each.open] == [(1, daily_slot(1))]
    marked = site.run("mark", "job", "--slot", utc(daily_slot(1)), "--as", "done", "--reason", "a holiday", "--yes")
    assert (marked.returncode, site.open_kinds()) == (0, []), marked.stdout


def test_what_is_left_of_an_acknowledged_streak_stays_acknowledged(site):
    suspect_sequence(site).run("ack", "job")
    rerun(site, 1)
    assert site.open_kinds() == []


@pytest.mark.parametrize(
    ("expect", "kinds"),
    [('min_items = 5, min_duration = "1s"', []), ("min_items = 6", ["suspect"]), ('min_duration = "1m"', ["suspect"])],
)
def test_a_retry_is_credited_with_the_steps_that_it_did_not_repeat(site, expect, kinds):
    site.configure(
        f"""{JOB}safety = "idempotent"\nretries = 2\nretry_delay = "0s"\nexpect = {{ {expect} }}\nsteps = [
            {{ name = "fetch", command = "sleep 1; echo items=5 > $RUNROLL_RESULT" }},
            {{ name = "push", command = "echo x >> tries; test $(wc -l < tries) -gt 2" }},
        ]"""
    )
    assert (site.run("run", "job").returncode, site.open_kinds(), site.report().last_run.items) == (0, kinds, 5)


def test_a_retry_from_the_top_is_not_credited_with_the_failed_trys_items(site):
    command = "test -e once || { touch once; echo items=5 > $RUNROLL_RESULT; exit 1; }"
    site.configure(
        f'{JOB}safety = "idempotent"\nretries = 1\nretry_delay = "0s"\ncommand = "{command}"\nexpect.min_items = 1'
    )
    assert (site.run("run", "job").returncode, site.open_kinds()) == (0, ["suspect"])


def test_a_limit_on_runs_that_nothing_records_is_a_config_error(site):
    site.write("beat", "")
    done = site.configure(f'{JOB}heartbeat = "beat"\nexpect.min_duration = "1m"').run("status")
    assert (done.returncode, 'add ledger = "PATH"' in done.stderr) == (2, True)
