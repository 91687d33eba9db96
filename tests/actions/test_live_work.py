"""Work that looks abandoned and is not, and work that is abandoned but must not be taken up again unasked."""

import os
import signal
import time
from unittest.mock import patch

import pytest

from console.actions import engine
from console.actions.rerun.guards import is_being_started
from console.backend import actions as backend
from console.host.processes import live_process
from console.host.users import current_user
from console.model.evidence import LiveProcess, LockStatus
from console.model.plan import AuditEntry, Request
from console.state.database import StateError
from console.state.writer import StateWriter
from console.text.words import iso
from tests.support import daily, wait_for

FORCE = ("--yes", "--force", "--reason", "sure")
CLAIM = "mv queue/pending/a queue/processing/a"


def configure_job(site, settings, status="pending"):
    """Configure a job whose queue of folders has one entry, with this status."""
    for name in ("pending", "processing"):
        (site.folder / "queue" / name).mkdir(parents=True, exist_ok=True)
    site.write(f"queue/{status}/a", "")
    return site.configure(f'[jobs.job]\nqueue = "queue/{{status}}/*"\n{settings}')


def configure_crashed_job(site, settings, age=30):
    """Configure a job whose dead run left its manifest open and its entry in processing."""
    gone = site.spawn(["true"])
    gone.wait()
    site.write("m.json", {"started_at": iso(time.time() - age), "pid": gone.pid, "entry_id": "a"})
    return configure_job(site, f'manifests = "m.json"\n{settings}', "processing")


def entry_status(site):
    (entry,) = site.report().entries
    return entry.status


def objecting_guards(plan):
    return [each["name"] for each in plan["guards"] if each["result"] != "pass"]


def test_an_entry_is_not_taken_from_a_worker_that_a_failed_run_left_behind(site):
    command = f"{CLAIM} || exit 0; sleep 60 & echo $! > pid; exit 1"
    configure_job(site, f'command = "{command}"\nsafety = "idempotent"').run("run", "job")
    worker = int(site.read("pid"))
    try:
        assert objecting_guards(site.json("reset", "job", "--yes")) == ["proof of death"]
        site.run("run", "job")
        assert (entry_status(site), int(site.read("pid"))) == ("processing", worker)
    finally:
        os.kill(worker, signal.SIGKILL)
    wait_for(lambda: live_process(worker) is None)
    assert (site.run("reset", "job", "--yes").returncode, entry_status(site)) == (0, "pending")


def test_an_entry_that_a_successful_run_handed_on_is_not_requeued(site):
    configure_job(site, f'command = "{CLAIM} && echo x >> effects; true"\nsafety = "guarded"')
    assert [site.run("run", "job").returncode for _ in range(2)] == [0, 0]
    assert (site.read("effects"), site.json("reset", "job", "--yes")["verdict"]) == ("x\n", "needs_force")


def test_a_live_worker_blocks_a_reset_though_its_manifest_is_dated_ahead(site):
    site.write("m.json", {"started_at": iso(time.time() + 7200), "pid": site.spawn(["sleep", "60"]).pid})
    plan = configure_job(site, 'manifests = "m.json"', "processing").json("reset", "job", *FORCE)
    assert (plan["verdict"], entry_status(site)) == ("blocked", "processing")


@pytest.mark.parametrize(("safety", "failing"), [("none", ["safe to repeat"]), ("guarded", [])])
def test_a_new_slot_that_would_take_up_a_half_done_entry_is_a_repeat(site, safety, failing):
    configure_crashed_job(site, f'schedule = "{daily()}"\ncommand = "true"\nsafety = "{safety}"', age=30 * 3600)
    assert objecting_guards(site.json("rerun", "job", "--dry-run")) == failing


@pytest.mark.parametrize(("probe", "after"), [("{date}", "processing"), ("{entry}", "pending")])
def test_a_probe_of_the_day_does_not_guard_an_entry_that_crashed_the_day_before(site, probe, after):
    step = f'{{ name = "a", command = "true", done_when = {{ file = "{probe}", contains = "sent" }} }}'
    configure_crashed_job(site, f'schedule = "{daily()}"\nsteps = [{step}]', age=30 * 3600).run("run", "job")
    assert entry_status(site) == after


def test_crashes_from_before_an_entry_last_succeeded_are_not_held_against_it(site):
    for age in (300, 200):
        assert configure_crashed_job(site, "", age).run("reset", "job", "--yes").returncode == 0
        (site.folder / "queue/pending/a").unlink()
    site.write_lines("runs.jsonl", [{"started_at": iso(time.time() + 10), "status": "ok", "entry_id": "a"}])
    assert (
        objecting_guards(
            configure_crashed_job(site, 'ledger = "runs.jsonl"', age=-30).json("reset", "job", "--dry-run")
        )
        == []
    )


def test_a_queue_that_the_job_has_yet_to_create_does_not_rule_out_a_rerun(site):
    site.configure('[jobs.job]\nqueue = "queue.json"\ncommand = "true"')
    assert site.json("rerun", "job", "--dry-run")["verdict"] == "needs_force"


def test_a_lock_whose_folder_went_with_a_reboot_does_not_stand_in_the_way(site):
    configure_crashed_job(site, 'lock = "run/job/lock"')
    assert (site.run("reset", "job", "--yes").returncode, entry_status(site)) == (0, "pending")


def test_a_lock_that_only_taking_it_proves_free_does_not_spoil_every_plan(site):
    """As in a container, where a lock that is not listed may still be held."""
    config = configure_job(site, 'lock = "job.lock"', "processing").config()
    with patch(
        "console.host.lock_status.inspect_lock", return_value=LockStatus(None, "no holder can be seen from here")
    ):
        plan = backend.plan(config, Request("reset", "job", force=True, reason="sure"))
        assert (plan.status, engine.perform(config, plan, "operator").applied) == ("needs_force", True)


def test_a_request_that_a_manager_has_yet_to_take_holds_off_another(site):
    chosen, now = configure_job(site, "").config().job("job"), time.time()
    store = StateWriter(chosen.state_dir)
    audit_id = store.record_intent(AuditEntry(0, now, "operator", "rerun", "job", "", "started"))
    assert (is_being_started(chosen, now + 1), is_being_started(chosen, now + 60)) == (True, False)
    store.record_result(audit_id, "Asked systemd.", None)
    assert not is_being_started(chosen, now + 1)


def test_stop_spares_a_group_whose_launcher_has_other_jobs_to_start(site):
    site.spawn(["sh", "-c", "sleep 60 & echo $! > pid; wait"])
    pid = int(wait_for(lambda: site.read("pid")))
    site.write("m.json", {"started_at": iso(time.time()), "pid": pid})
    members = [live_process(pid), LiveProcess(site.children[-1].pid, started=time.time() - 120)]
    with patch("console.actions.stop.plan.group_members", return_value=members):
        plan = backend.plan(site.configure('[jobs.job]\nmanifests = "m.json"').config(), Request("stop", "job"))
    assert (plan.status, plan.guards[0].message.endswith(f"kill {pid}")) == ("blocked", True)


def test_an_unwrapped_slot_that_its_scheduler_may_yet_start_needs_force(site):
    site.write("x.timer", f"[Timer]\nOnCalendar={time.strftime('%H:%M UTC', time.gmtime(time.time() - 600))}\n"
               "RandomizedDelaySec=1h\n")  # fmt: skip
    site.write("x.service", f"[Service]\nUser={current_user().name}\nExecStart=/bin/true\n")
    site.write_lines("runs.jsonl", [{"started_at": iso(time.time() - 86400), "status": "ok"}])
    site.configure('[jobs.job]\nscheduler = "systemd:./x.timer"\nledger = "runs.jsonl"')
    assert objecting_guards(site.json("rerun", "job", "--dry-run")) == ["overlap"]


def test_a_reset_whose_result_cannot_be_recorded_still_says_what_it_did(site):
    config = configure_crashed_job(site, "").config()
    with patch.object(StateWriter, "record_result", side_effect=StateError("the disk is full")):
        done = engine.perform(config, backend.plan(config, Request("reset", "job")), "operator")
    assert (done.applied, "the disk is full" in done.result, entry_status(site)) == (True, True, "pending")


def test_old_backups_go_but_never_the_last_few(site):
    old = [site.write(f"state/backups/job/2020010{n}T000000Z-0000/queue.json", "[]").parent for n in range(1, 7)]
    for folder in old:
        os.utime(folder, (0, 0))
    backup = configure_crashed_job(site, "").json("reset", "job", "--yes")["backup"]
    assert ([folder.exists() for folder in old], os.path.isdir(backup)) == ([False] * 4 + [True] * 2, True)
