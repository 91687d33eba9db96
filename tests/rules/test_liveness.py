import pytest

from console.model.evidence import LiveProcess, LockStatus, ProcessEvidence
from console.model.job import Job
from console.model.records import Liveness, Outcome, Process, Run
from console.rules.liveness import run_life

HELD, FREE = LockStatus(True, "held"), LockStatus(False, "free")
OLD, NEW = {7: LiveProcess(7, 7, 100, 990)}, {7: LiveProcess(7, 7, 900, 5000)}


@pytest.mark.parametrize(
    ("run", "process_evidence", "newest", "liveness"),
    [
        ({"host": "web2", "pid": 7}, {"lock": FREE}, True, Liveness.UNPROVEN),
        ({"host": "WEB1.example.com", "pid": 7}, {}, True, Liveness.DEAD),
        ({"pid": 7}, {"processes": OLD, "lock": FREE}, False, Liveness.ALIVE),
        ({"pid": 7}, {"lock": HELD}, True, Liveness.ALIVE),
        ({"pid": 7}, {"lock": HELD}, False, Liveness.DEAD),
        ({}, {"lock": HELD}, False, Liveness.UNPROVEN),
        ({}, {"matches": (LiveProcess(9),)}, True, Liveness.ALIVE),
        ({}, {"active": True, "lock": FREE}, True, Liveness.ALIVE),
        ({"pid": 7}, {"processes": NEW, "lock": FREE}, True, Liveness.UNPROVEN),
        ({"group": Process(7, 100, "boot/1")}, {"processes": NEW}, True, Liveness.DEAD),
        ({"group": Process(7, 900, "boot/1")}, {"processes": NEW}, True, Liveness.ALIVE),
        ({"group": Process(7, 100, "earlier/1")}, {"processes": OLD}, True, Liveness.DEAD),
        ({"group": Process(7, 100, "boot/2")}, {}, True, Liveness.UNPROVEN),
        (
            {"group": Process(7, 100, "boot/1")},
            {"groups": frozenset({Process(7, 100, "boot/1")})},
            True,
            Liveness.ALIVE,
        ),
        ({}, {"boot_time": 2000}, True, Liveness.DEAD),
        ({}, {"lock": FREE}, True, Liveness.DEAD),
        ({}, {"matches": ()}, True, Liveness.DEAD),
        ({}, {"active": False}, True, Liveness.DEAD),
        ({}, {"lock": LockStatus(None, "unseen")}, True, Liveness.UNPROVEN),
        ({}, {}, True, Liveness.UNPROVEN),
    ],
)
def test_an_open_run_is_judged_by_the_first_evidence_that_fits(run, process_evidence, newest, liveness):
    found, proof = run_life(
        Run(Outcome.RUNNING, 1000, **run),
        Job("job"),
        ProcessEvidence("web1", "boot/1", **process_evidence),
        newest=newest,
    )
    assert found is liveness
    assert proof
