"""`rerun --downstream` recovers a chain in order, from one plan; the board and the alerts show one cause."""

import os

from console.model.records import Outcome
from tests.support import daily_slot, utc, wait_for
from tests.wrapper.test_after import NAMES, broken_chain, chain, pause, ran, states, store_runs, table, with_ledgers

RECOVER = ("rerun", "extract", "--downstream", "--yes", "--wait")


def alerted(site):
    """Call `notify`, and return the lines that it sent about jobs."""
    site.write("alerts", "")
    site.run("notify")
    return [line for line in site.read("alerts").splitlines()[1:] if not line.startswith(" ")]


def with_route(site):
    site.path.write_text('alerts.failure.command = "cat >> alerts"\n' + site.path.read_text())
    return site


def test_the_board_shows_one_cause_and_one_plan_recovers_the_chain(site):
    broken_chain(site)
    jobs = site.json("status")["jobs"]
    assert [(job["name"], job["findings"][0]["cause"]) for job in jobs] == [
        ("extract", None),
        ("transform", "extract"),
        ("load", "extract"),
    ]
    assert (jobs[0]["reason"], jobs[0]["blocks"]) == ("exit 1; blocks transform, load", ["transform", "load"])
    assert site.run("status").stdout.startswith("1 needs attention: 1 failed, 2 blocked")

    plan = site.json("rerun", "extract", "--downstream", "--dry-run")
    assert (plan["verdict"], [change["subject"].split()[0] for change in plan["changes"]]) == ("ready", list(NAMES))
    assert (site.run(*RECOVER).returncode, ran(site), site.run("status").returncode) == (0, ["extract", *NAMES], 0)
    assert (site.json(*RECOVER, "--force", "--reason", "x")["verdict"], len(ran(site))) == ("nothing_to_do", 4)


def test_a_chain_with_no_schedules_is_recovered_too(site):
    chain(site, hours_ago=None)
    assert [site.run("run", name).returncode for name in NAMES] == [0, 0, 0]
    broken_chain(site, hours_ago=None).write("did", "")
    assert (site.run(*RECOVER).returncode, ran(site), site.run("status").returncode) == (0, list(NAMES), 0)


def test_it_stops_at_a_failure_and_goes_on_from_there(site):
    broken = broken_chain(site).write("transform.broken", "")
    assert (site.run(*RECOVER).returncode, ran(site)) == (1, ["extract", "extract", "transform"])
    assert site.report("load").reason == "transform failed"
    broken.unlink()
    assert (site.run(*RECOVER).returncode, ran(site)[3:]) == (0, ["transform", "load"])


def test_a_kill_part_way_leaves_the_rest_owed(site):
    hold = broken_chain(site).write("extract.hold", "")
    site.run(*RECOVER[:-1])
    wait_for(lambda: len(ran(site)) == 2)
    os.kill(site.report("extract").series.driver.pid, 9)
    hold.unlink()
    wait_for(lambda: not site.report("extract").busy)
    assert (states(site)["transform"], states(site)["load"]) == ("blocked", "blocked")
    assert (site.run(*RECOVER).returncode, ran(site)) == (0, ["extract", *NAMES])


def test_an_unsafe_repeat_behind_it_needs_force(site):
    site.configure(table("extract") + table("load", "extract").replace('safety = "idempotent"', ""))
    store_runs(site, "extract", Outcome.FAILED)
    store_runs(site, "load", Outcome.FAILED)
    done = site.run(*RECOVER)
    assert (done.returncode, "load: it started before" in done.stdout, ran(site)) == (3, True, [])


def test_a_job_that_another_cause_holds_back_is_left_out_with_those_behind_it(site):
    joined = table("transform").replace("[jobs.transform]", '[jobs.transform]\nafter = ["extract", "other"]')
    site.configure(table("extract") + table("other") + joined + table("load", "transform"))
    for name in ("extract", "other"):
        store_runs(site, name, Outcome.FAILED)
    done = site.run(*RECOVER)
    assert (ran(site), "transform: other failed, which this would not mend" in done.stdout) == (["extract"], True)


def test_a_join_runs_once_after_both_of_its_branches(site):
    joined = table("load").replace("[jobs.load]", '[jobs.load]\nafter = ["left", "right"]')
    site.configure(joined + table("left", "extract") + table("right", "extract") + table("extract"))
    store_runs(site, "extract", Outcome.FAILED)
    assert (site.run(*RECOVER).returncode, ran(site)) == (0, ["extract", "left", "right", "load"])


def test_of_a_sequence_it_runs_the_slots_that_need_this_one(site):
    chain(site, 'type = "sequence"')
    store_runs(site, "extract", Outcome.OK, Outcome.FAILED, Outcome.FAILED)
    for name in NAMES[1:]:
        store_runs(site, name, Outcome.OK, None, None)
        assert site.run("run", name).returncode == 3
    assert site.run(*RECOVER).returncode == 0
    assert site.read("did").splitlines() == [f"{name} {utc(daily_slot(1))[:10]}" for name in NAMES]
    assert site.report("load").open_slot == daily_slot()


def test_one_alert_is_sent_and_the_next_job_gets_its_own_once_the_cause_is_acked(site):
    [alert] = alerted(with_route(broken_chain(site)))
    assert (alert.startswith("extract: failed"), alert.endswith("blocks transform, load")) == (True, True)
    assert "rerun extract --downstream" in site.read("alerts")
    assert alerted(site) == []
    site.run("ack", "extract")
    [alert] = alerted(site)
    assert (alert.startswith("transform: blocked"), "extract failed" in alert) == (True, True)


def test_an_unwrapped_jobs_failure_is_held_while_its_cause_is_due_and_sent_once_that_has_succeeded(site):
    with_route(with_ledgers(site, ["ok", None], ["ok", "failed"], more='grace = "12h"'))
    assert (alerted(site), site.report("report").state) == ([], "blocked")
    with_route(with_ledgers(site, ["ok", "ok"], ["ok", "failed"]))
    assert [line.partition(" since")[0] for line in alerted(site)] == ["report: failed"]


def test_a_paused_job_is_not_run_through_the_chain_even_by_force(site):
    pause(broken_chain(site), "transform")
    done = site.run(*RECOVER, "--force", "--reason", "vendor is back")
    assert (ran(site), "transform: it is paused by ana" in done.stdout) == (["extract", "extract"], True)
