"""Passing over old successes changes no verdict, and nothing that the wrapper would run."""

import random

import pytest
from msgspec.structs import replace

from console.model.notes import Wrapped
from console.model.records import Outcome, Process, Run
from console.runner.due_slots import slots_for_run
from console.state import reader as reading
from console.state.writer import StateWriter
from console.status.assessment import EvidenceCollector
from console.text.words import iso
from tests.support import at

NOW = at("2026-06-01T00:30Z")
HOURS = 900


def own_run(outcome, started, slot, **facts):
    facts = {"key": f"job:{iso(slot)}", "trigger": "schedule", "wrapper": Process(1, 1, "an earlier boot"), **facts}
    ended = None if outcome is Outcome.RUNNING else started + 9
    return Run(outcome, started, ended, slot=slot, id=f"r{started}", origin="own", **facts)


def history(chance, troubled, usual):
    slots = [NOW // 3600 * 3600 - age * 3600 for age in range(HOURS, -1, -1)]
    for number, slot in enumerate(slots):
        earlier = chance.choice(slots[chance.choice([0, max(number - 2, 0)]) : number + 1])
        if chance.random() > troubled:
            yield own_run(usual, slot + 1, slot)
        elif chance.random() < 0.5:
            yield own_run(chance.choice([Outcome.FAILED, Outcome.RUNNING, Outcome.ALREADY_DONE]), slot + 1, slot)
        elif chance.random() < 0.3:
            yield own_run(Outcome.SKIPPED, slot + 1, earlier, last_slot=slot, skip=chance.choice(["late", "overlap"]))
        if chance.random() < (0.3 if number > HOURS - 5 else troubled):
            outcome, trigger = chance.choice([Outcome.OK, Outcome.FAILED]), chance.choice(["rerun", "replay"])
            yield own_run(outcome, slot + 600, earlier + chance.choice([0, 0, 0, 60]), trigger=trigger)


def examine(config, whole_history=True):
    gatherer = EvidenceCollector(config)
    gatherer.whole_history = whole_history
    return gatherer.assess(config.jobs[0], NOW - config.window, NOW)


def stored(site, keys, runs):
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
    chance = random.Random(seed)
    config = stored(site, keys, history(chance, chance.choice([0.005, 0.02, 0.02 if "{date}" in keys else 0.2]), usual))
    outlined = examine(config, "replay" in keys)
    monkeypatch.setattr(reading, "can_outline", lambda job: False)
    whole = examine(config, "replay" in keys)
    assert len(outlined.judged.past.runs) < len(whole.judged.past.runs)
    assert slots_for_run(outlined, NOW) == slots_for_run(whole, NOW)
    assert replace(outlined.judged.report, runs=(), sources=()) == replace(whole.judged.report, runs=(), sources=())


def test_a_hole_among_old_successes_stays_open(site):
    slots = [NOW // 3600 * 3600 - age * 3600 for age in range(HOURS, -1, -1)]
    runs = [own_run(Outcome.OK, slot + 1, slot) for slot in slots if slot != slots[100]]
    report = examine(stored(site, 'type = "sequence"', runs)).judged.report
    assert [(each.kind, each.open, each.at) for each in report.findings] == [("missed", True, slots[100])]
    assert len(report.runs) == 204
