"""Setting a queue entry aside, and putting a failed one back."""

import json

import pytest

from tests.actions.test_reset import FORCE, FORMATS, configure_crashed_job, entry_statuses, expect_refusal
from tests.support import ago

STEPS = 'steps = [{ name = "draft", safety = "idempotent" }, { name = "send" }]'


def configure_queue(site, entries, more=""):
    site.write("queue.json", [{"id": name, "status": status} for name, status in entries])
    return site.configure(f'[jobs.job]\nqueue = "queue.json"\n{more}')


def reset(site, *arguments):
    return site.json("reset", "job", "--yes", *arguments)


@pytest.mark.parametrize("queue", FORMATS)
def test_a_crashed_entry_is_set_aside_and_later_put_back(site, queue):
    configure_crashed_job(site, queue)
    (site.folder / "queue/failed").mkdir(parents=True)
    assert reset(site, "--to", "failed")["applied"]
    assert entry_statuses(site) == {"a": "done", "b": "failed", "c": "pending"}
    assert json.loads(site.read("runs/1.json"))["status"] == "crashed"
    assert reset(site)["verdict"] == "nothing_to_do"
    assert reset(site, "--entry", "b")["result"] == "Entry b is pending."
    assert entry_statuses(site) == {"a": "done", "b": "pending", "c": "pending"}


def test_a_named_entry_is_moved_only_from_where_that_makes_sense(site):
    configure_queue(site, [("a", "done"), ("b", "Error"), ("c", "todo"), ("d", "todo")])
    assert reset(site, "--entry", "a", "--to", "failed")["summary"] == "Entry a stays done."
    assert reset(site, "--entry", "c", "--to", "failed")["applied"]
    assert reset(site, "--entry", "b", "--entry", "d", "--to", "done")["applied"]
    assert entry_statuses(site) == {"a": "done", "b": "done", "c": "Error", "d": "todo"}


def test_a_named_entry_whose_status_is_not_understood_is_refused(site):
    configure_queue(site, [("a", "done"), ("b", "zapped"), ("c", "todo")])
    done = site.run("reset", "job", "--entry", "b", "--yes")
    assert (done.returncode, '"zapped", which is not understood' in done.stdout) == (3, True)
    assert 'status = { failed = ["zapped"] }' in site.run("show", "job").stdout


def test_an_unclear_word_for_failed_is_asked_for(site):
    configure_crashed_job(site, entries=[("a", "error"), ("b", "processing"), ("c", "cancelled")])
    verdict, why = expect_refusal(site, "--to", "failed", *FORCE)
    assert (verdict, 'status = { failed = ["error"] }' in why) == ("blocked", True)


def test_a_log_of_changes_stays_one_when_its_failed_entry_is_put_back(site):
    lines = [("old", "done"), ("b", "pending"), ("b", "processing"), ("b", "failed"), ("c", "pending")]
    site.write_lines("queue.jsonl", [{"id": name, "status": status} for name, status in lines])
    assert reset(site.configure('[jobs.job]\nqueue = "queue.jsonl"'), "--entry", "b")["applied"]
    assert entry_statuses(site) == {"old": "done", "b": "pending", "c": "pending"}


@pytest.mark.parametrize(("stage", "verdict"), [("draft", "ready"), ("send", "needs_force")])
def test_setting_aside_does_not_clear_an_unsafe_step(site, stage, verdict):
    assert reset(configure_crashed_job(site, more=STEPS, stage=stage), "--to", "failed")["verdict"] == "ready"
    assert reset(site, "--entry", "b")["verdict"] == verdict


def test_an_earlier_run_says_nothing_of_an_entry_that_failed_again(site):
    site.write("runs/1.json", {"started_at": ago(90), "status": "failed", "entry_id": "b", "stage": "draft"})
    more = f'manifests = "runs/*.json"\n{STEPS}'
    assert reset(configure_queue(site, [("b", "failed")], more), "--entry", "b")["applied"]
    configure_queue(site, [("b", "failed")], more)
    assert "step send may have started on entry b" in expect_refusal(site, "--entry", "b", "--yes")[1]


def test_a_failed_entry_may_be_the_unsafe_work_of_another_job(site):
    configure_queue(site, [("b", "failed")], f'safety = "idempotent"\n[jobs.other]\nqueue = "queue.json"\n{STEPS}')
    assert "other may have started on entry b" in expect_refusal(site, "--entry", "b", "--yes")[1]


@pytest.mark.parametrize(
    ("twin", "why"), [("pending", "2 times"), ("failed", "2 times"), ("done", "also in the queue")]
)
def test_putting_back_an_id_that_is_there_twice_needs_force(site, twin, why):
    configure_queue(site, [("b", "failed"), ("b", twin)])
    verdict, objections = expect_refusal(site, "--entry", "b", "--yes")
    assert (verdict, why in objections) == ("needs_force", True)


def test_a_poison_entry_keeps_its_crashes_and_no_run_takes_it_back(site):
    crash = "sed -i s/pending/processing/ queue.json; kill -9 $$"
    configure_queue(site, [("b", "pending")], f'safety = "idempotent"\ncommand = "{crash}"')
    for _ in range(3):
        site.run("run", "job")
    assert "a reset to failed sets it aside" in expect_refusal(site, "--yes")[1]
    assert reset(site, "--to", "failed")["applied"]
    site.run("run", "job")
    assert entry_statuses(site) == {"b": "failed"}
    assert "entry b has 3 crashes" in expect_refusal(site, "--entry", "b", "--yes")[1]
