"""A confirmation is tied to its plan by the plan's digest."""

import json

import pytest

from tests.support import ago

STUCK = {"id": "a", "status": "processing", "pid": 4_000_000}
FORCE = ("--force", "--reason", "checked")


@pytest.fixture
def stuck(site):
    site.write("queue.json", [STUCK])
    site.write_lines("runs.jsonl", [{"started_at": ago(600), "status": "failed"}])
    return site.configure('[jobs.job]\nqueue = "queue.json"\nledger = "runs.jsonl"')


def statuses(site):
    return [entry["status"] for entry in json.loads(site.read("queue.json"))]


def test_the_plan_that_was_reviewed_is_applied_and_no_other(stuck):
    digest = stuck.json("reset", "job", "--dry-run")["digest"]
    assert f"--expect {digest}" in stuck.run("reset", "job", "--dry-run", *FORCE).stdout

    stuck.write("queue.json", [STUCK, STUCK | {"id": "b"}])
    refused = stuck.run("reset", "job", "--yes", "--expect", digest, *FORCE)
    assert (refused.returncode, f"not {digest}" in refused.stdout) == (3, True)
    assert statuses(stuck) == ["processing", "processing"]

    stuck.write("queue.json", [STUCK])
    applied = stuck.json("reset", "job", "--yes", "--expect", digest, *FORCE)
    assert (applied["applied"], applied["digest"], statuses(stuck)) == (True, digest, ["pending"])
    assert stuck.run("reset", "job", "--yes", "--expect", digest).returncode == 3  # nothing to do is another plan


def test_an_ack_can_be_tied_to_its_plan_and_an_empty_digest_matches_none(stuck):
    plan = stuck.json("ack", "job", "--dry-run")
    assert (plan["applied"], stuck.run("ack", "job", "--expect", "").returncode) == (False, 3)
    assert stuck.json("ack", "job", "--expect", plan["digest"])["applied"]
