"""Passing over old successes changes no verdict, and nothing that the wrapper would run."""

import random

import pytest
from msgspec.structs import replace

from console.model.notes import Wrapped
from console.model.records import Outcome, Process, Run
from console.runner.due_slots import slots_for_run
from console.state import reader
from console.state.writer import StateWriter
from console.status.assessment import EvidenceCollector
from console.text.words import iso
from tests.support import at

NOW = at("2026-06-01T00:30Z")
HOURS = 900


def own_run(outcome, started, slot, **fields):
    fields = {"key": f"job:{iso(slot)}", "trigger": "schedule", "wrapper": Process(1, 1, "an earlier boot"), **fields}
    ended = None if outcome is Outcome.RUNNING else started + 9
    return Run(outcome, started, ended, slot=slot, id=f"r{started}", origin="own", **fields)


def random_history(rng, trouble_rate, usual):
    slots = [NOW // 3600 * 3600 - age * 3600 for age in range(HOURS, -1, -1)]
    for number, slot in enumerate(slots):
        earlier = rng.choice(slots[rng.choice([0, max(number - 2, 0)]) : number + 1])
        if rng.random() > trouble_rate:
            yield own_run(usual, slot + 1, slot)
        elif rng.random() < 0.5:
            yield own_run(rng.choice([Outcome.FAILED, Outcome.RUNNING, Outcome.ALREADY_DONE]), slot + 1, slot)
        elif rng.random() < 0.3:
            yield own_run(Outcome.SKIPPED, slot + 1, earlier, last_slot=slot, skip=rng.choice(["late", "overlap"]))
        if rng.random() < (0.3 if number > HOURS - 5 else trouble_rate):
            outcome, trigger = rng.choice([Outcome.OK, Outcome.FAILED]), rng.choice(["rerun", "replay"])
            yield own_run(outcome, slot + 600, earlier + rng.choice([0, 0, 0, 60]), trigger=trigger)


def assess(config, whole_history=True):
    collector = EvidenceCollector(config, whole_history=whole_history)
    return collector.assess(config.jobs[0], NOW - config.window, NOW)


def config_with_runs(site, keys, runs):
    config = site.configure(f'[jobs.job]\nschedule = "@hourly"\ncommand = "true"\n{keys}').config()
    StateWriter(config.state_dir).add_notes(Wrapped("job", 1))
    StateWriter(config.state_dir).save_runs("job", *runs)
    return config


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("keys", "usual"),
    [
        ('type = "sequence"', Outcome.OK),
        ('on_missed = "replay"', Outcome.OK),
        ('type = "sequence"\nrun_key = "{date}"', Outcome.ALREADY_DONE),
        ('run_key = "{date}"', Outcome.ALREADY_DONE),
    ],
)
def test_an_outline_is_judged_as_the_whole_history_is(site, monkeypatch, keys, usual, seed):
    rng = random.Random(seed)
    trouble_rate = rng.choice([0.005, 0.02, 0.02 if "{date}" in keys else 0.2])
    config = config_with_runs(site, keys, random_history(rng, trouble_rate, usual))
    outlined = assess(config, "replay" in keys)
    monkeypatch.setattr(reader, "can_outline", lambda job: False)
    whole = assess(config, "replay" in keys)
    assert len(outlined.judgement.history.runs) < len(whole.judgement.history.runs)
    assert slots_for_run(outlined, NOW) == slots_for_run(whole, NOW)
    assert replace(outlined.judgement.report, runs=(), sources=()) == replace(
        whole.judgement.report, runs=(), sources=()
    )


def test_a_hole_among_old_successes_stays_open(site):
    slots = [NOW // 3600 * 3600 - age * 3600 for age in range(HOURS, -1, -1)]
    runs = [own_run(Outcome.OK, slot + 1, slot) for slot in slots if slot != slots[100]]
    report = assess(config_with_runs(site, 'type = "sequence"', runs)).judgement.report
    assert [(each.kind, each.open, each.at) for each in report.findings] == [("missed", True, slots[100])]
    assert len(report.runs) == 204


@pytest.mark.parametrize("flaw", [{"items": 0}, {"items": None}, {"ended": 1}, {"ended": 600}])
def test_a_suspect_run_among_old_successes_stays_open_until_its_slot_is_rerun(site, flaw):
    slots = [NOW // 3600 * 3600 - age * 3600 for age in range(HOURS, -1, -1)]
    runs = [own_run(Outcome.OK, slot + 1, slot, items=5) for slot in slots]
    runs[100] = replace(runs[100], items=flaw.get("items", 5), ended=runs[100].started + flaw.get("ended", 9))
    keys = 'type = "sequence"\nexpect = { min_items = 1, min_duration = "5s", max_duration = "1m" }'
    report = assess(config_with_runs(site, keys, runs)).judgement.report
    assert [(each.kind, each.open, each.run.slot) for each in report.findings] == [("suspect", True, slots[100])]
    assert len(report.runs) == 205

    reruns = [own_run(Outcome.OK, slots[300] + 60 + n, slots[99 + n], items=5, trigger="rerun") for n in range(3)]
    assert not assess(config_with_runs(site, keys, reruns)).judgement.report.attention
