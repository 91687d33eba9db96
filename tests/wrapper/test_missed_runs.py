"""Outages, lived through by the real wrapper on a clock that the test moves."""

import os
import shutil
import tempfile
import time
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.model.notes import Wrapped
from console.model.records import Outcome, Run
from console.schedule.schedule import parse_schedule
from console.state.writer import StateWriter
from console.text.words import iso
from console.wrapper.catchup import assess_wrapped_jobs, overdue_jobs, simulate_outage
from console.wrapper.run import Wrapper
from tests.support import Site, at, daily, daily_slot

START = at("2026-06-01T08:00:00Z")
COMMAND = 'command = "echo $RUNROLL_SLOT >> $RUNROLL_JOB.ran"\n'


def run_at(site, now, name="job"):
    """Start the wrapper once at this time, and return the slots that it works on."""
    before, config = site.read(f"{name}.ran"), site.config()
    offset = now - time.monotonic()
    with patch("time.time", lambda: now + (time.monotonic() + offset - now) / 1000):
        Wrapper(config, config.job(name), os.environ).run()
    return [at(slot) for slot in site.read(f"{name}.ran").removeprefix(before).split()]


def test_ten_hours_down_gives_one_sync_a_skipped_briefing_and_folded_lines(site):
    site.configure(
        f'{COMMAND}[jobs.sync]\nschedule = "* * * * *"\n[jobs.briefing]\nschedule = "0 8,12 * * *"\ntype = "moment"\nmax_lateness = "1h"'
    )
    back = START + 10 * 3600 + 20
    assert [run_at(site, now, name) for now in (START, back) for name in ("sync", "briefing")] == [
        [START],
        [START],
        [back - 20],
        [],
    ]
    (folded,) = site.report("sync", back + 1).findings
    assert (folded.kind, folded.count, folded.scheduled) == ("skipped", 599, START + 60)
    assert site.report("briefing", back + 1).reason == "12:00 skipped: 6h late, past its max_lateness of 1h"
    report = site.run("status", "--format", "markdown", "--at", iso(back + 1)).stdout
    assert "(599 slots)" in report and report.count("| sync |") == 2
    assert "2 jobs missed" in report


def test_replay_goes_oldest_first_a_batch_at_a_time(site):
    site.configure(f'[jobs.job]\n{COMMAND}schedule = "@hourly"\ntype = "sequence"\nmax_replay = 3')
    run_at(site, START)
    assert [[(slot - START) / 3600 for slot in run_at(site, START + 5 * 3600 + n)] for n in range(3)] == [
        [1, 2, 3],
        [4, 5],
        [],
    ]


def test_a_failure_ends_a_replay_and_waits_for_a_rerun(site):
    command = 'command = "echo $RUNROLL_SLOT >> job.ran; test $RUNROLL_SLOT != 2026-06-01T10:00:00Z"'
    site.configure(f'[jobs.job]\n{command}\nschedule = "@hourly"\ntype = "sequence"\nsafety = "idempotent"')
    run_at(site, START)
    assert [[(slot - START) / 3600 for slot in run_at(site, START + 3 * 3600 + n)] for n in range(3)] == [
        [1, 2],
        [3],
        [],
    ]
    assert site.report(now=START + 3 * 3600 + 9).state == "failed"


@pytest.mark.parametrize("loss", ["deleted", "pruned"])
def test_lost_history_does_not_set_old_slots_running_again(site, loss):
    site.configure(f'[jobs.job]\n{COMMAND}schedule = "@hourly"\ntype = "sequence"\nsince = 2026-06-01T00:00:00Z')
    assert [run_at(site, START + n * 3600) for n in range(3)] == [[START + n * 3600] for n in range(3)]
    if loss == "deleted":
        shutil.rmtree(site.folder / "state")
    else:
        StateWriter(str(site.folder / "state")).prune("job", START + 3 * 3600 - 10, START + 3 * 3600 - 10)
    assert run_at(site, START + 3 * 3600) == [START + 3 * 3600]


def test_an_edited_schedule_is_not_caught_up(site):
    run_at(site.configure(f'[jobs.job]\n{COMMAND}schedule = "0 7 * * *"'), START - 3600)
    site.configure(f'[jobs.job]\n{COMMAND}schedule = "0 11 * * *"')
    with patch("time.time", lambda: START + 7 * 3600):
        assert overdue_jobs(assess_wrapped_jobs(site.config())[0]) == []


@settings(max_examples=40)
@given(
    schedule=st.sampled_from(["*/20 * * * *", "@hourly", "10 */3 * * *", "oncalendar:00/5:30", "0 2,9 * * 1-5"]),
    zone=st.sampled_from(["UTC", "Europe/Berlin"]),
    policy=st.sampled_from(["skip", "catch_up", "replay"]),
    lateness=st.sampled_from(["", 'max_lateness = "45m"', 'max_lateness = "3h"']),
    outages=st.lists(st.integers(2, 400).map(lambda minutes: minutes * 60 + 17), min_size=1, max_size=3),
)
def test_every_slot_ends_explained_none_runs_twice_and_simulate_agrees(schedule, zone, policy, lateness, outages):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(folder)
        site.configure(
            f'[jobs.job]\n{COMMAND}schedule = "{schedule}"\ntimezone = "{zone}"\non_missed = "{policy}"\n{lateness}'
        )
        slots = parse_schedule((schedule,), zone)
        now = first = slots.next(at("2026-10-24T21:00:00Z"))  # the clocks go back that night
        ran = run_at(site, now)
        for down in outages:
            foreseen = simulate_outage(site.config(), {"job"}, now + 5, now + down)
            now += down
            caught = run_at(site, now)
            assert caught == (foreseen[0].choice.run if foreseen else [])
            ran += caught + run_at(site, now + 1)
            now = slots.next(now + 6)
            ran += run_at(site, now)
        assert max(Counter(ran).values()) == 1
        report = site.report(now=now + 1, since=first)
        assert [slot.scheduled for slot in report.slots] == slots.between(first - 1, now)
        for slot in report.slots:
            assert (slot.outcome, slot.scheduled in ran) in (("ok", True), ("skipped", False))
            assert slot.reason or (slot.outcome == "ok" and not slot.late)


def record_runs_of_yesterday(site, *names):
    """Record a success 30 hours ago for each job, so that a daily one is overdue."""
    store, slot = StateWriter(str(site.folder / "state")), daily_slot(days_ago=1)
    for name in names:
        store.save_runs(name, Run(Outcome.OK, slot, slot, slot=slot, id="old", trigger="schedule"))
        store.add_notes(Wrapped(name, slot))


WORK = f'schedule = "{daily()}"\ncommand = "echo $RUNROLL_JOB >> order; sleep 0.3; echo $RUNROLL_JOB >> order"\n'


def test_catchup_goes_by_priority_one_at_a_time_and_only_for_wrapped_jobs(site):
    record_runs_of_yesterday(
        site.configure(WORK + "[jobs.low]\n[jobs.high]\npriority = 9\n[jobs.unwrapped]\nsince = 2026-01-01"),
        "low",
        "high",
    )
    assert ([job["name"] for job in site.json("catchup", "--dry-run")["jobs"]], site.read("order")) == (
        ["high", "low"],
        "",
    )
    assert site.run("--readonly", "catchup").returncode == 3
    assert (site.run("catchup", "--stagger", "0s").returncode, site.read("order").split()) == (
        0,
        ["high", "high", "low", "low"],
    )


def test_two_catchups_and_the_scheduler_together_make_one_run_each_and_share_the_limit(site):
    record_runs_of_yesterday(site.configure(WORK + "[jobs.a]\n[jobs.b]"), "a", "b")
    starts = [("catchup", "--stagger", "0s")] * 2 + [("run", "b")]
    assert [each.wait() for each in [site.start(*start) for start in starts]] == [0, 0, 0]
    assert "".join(site.read("order").split()) in ("aabb", "bbaa")


def test_catchup_starts_nothing_while_the_clock_is_behind_the_ledger(site):
    record_runs_of_yesterday(site.configure(WORK + "[jobs.job]"), "job")
    StateWriter(str(site.folder / "state")).save_runs(
        "job", Run(Outcome.OK, time.time() + 86400, id="ahead", trigger="schedule")
    )
    done = site.run("catchup", "--clock-wait", "0.2s")
    assert (done.returncode, "behind the ledger" in done.stderr, site.read("order")) == (1, True, "")


def test_a_record_from_a_leap_of_the_clock_does_not_stop_catchups_for_ever(site):
    site.configure(WORK + "[jobs.job]")
    StateWriter(str(site.folder / "state")).save_runs(
        "job", Run(Outcome.OK, at("2040-01-01"), id="ahead", trigger="schedule")
    )
    record_runs_of_yesterday(site, "job")
    done = site.run("catchup", "--clock-wait", "0s", "--stagger", "0s")
    assert (done.returncode, site.read("order").split()) == (0, ["job", "job"])


def test_catchup_names_a_store_that_it_cannot_read(site):
    site.configure(WORK + "[jobs.job]").write("state/runroll.db", "not a database")
    done = site.run("catchup")
    assert (done.returncode, "is damaged" in done.stderr, site.read("order")) == (1, True, "")


def test_simulate_changes_nothing_and_names_what_is_not_declared_safe(site):
    site.configure(
        f'{COMMAND}schedule = "@hourly"\n[jobs.a]\ntype = "sequence"\nsafety = "atomic"\n[jobs.b]\npriority = 1\n[jobs.c]\ntype = "moment"'
    )
    jobs = site.json("simulate", "--down", "3h", "--at", "2026-06-01T08:30:00Z")["jobs"]
    assert [(job["name"], job["decision"], len(job["run"]), job["not_declared_safe"]) for job in jobs] == [
        ("b", "catch_up", 1, ["b"]),
        ("c", "skip", 0, ["c"]),
        ("a", "replay", 3, []),
    ]
    assert os.listdir(site.folder) == ["config.toml"]
