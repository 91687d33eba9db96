"""Jobs that should always be up, and their entries in a file, with real processes."""

import json
import socket
import sys
import time

import pytest

from console.actions.engine import perform, propose
from console.model.plan import Request
from tests.support import DAY, ago, is_alive, wait_for

HERE = socket.gethostname()
DEAD_PID = 2**22 + 5


def configure(site, more="", entries=()):
    site.write("q.json", [{"id": "z", "status": "pending"}])
    if entries:
        write_claims(site, *entries)
    site.write("work.py", "import os, time\nopen(f'up.{os.getpid()}', 'w')\ntime.sleep(600)")
    return site.configure(f'[jobs.job]\ntype = "worker"\nqueue = "q.json"\n{more}')


def watched(site):
    return f'process = "{site.folder}/work.py"'


def write_claims(site, *claims):
    entries = [{"id": id, "status": "processing", **claim} for id, claim in zip("abcdef", claims, strict=False)]
    site.write("q.json", [*entries, {"id": "z", "status": "pending"}])


def start_worker(site, *before):
    worker = site.spawn([*before, sys.executable, str(site.folder / "work.py")])
    wait_for((site.folder / f"up.{worker.pid}").exists)
    return worker


def end(worker):
    worker.kill()
    worker.wait()


def waiting(site):
    return "".join(entry["id"] for entry in json.loads(site.read("q.json")) if entry["status"] == "pending")


def verdict(site, *arguments):
    return site.json("reset", "job", "--dry-run", *arguments)["verdict"]


def test_a_worker_is_never_hung_for_being_alive_and_needs_attention_when_gone(site):
    worker = start_worker(configure(site, watched(site)))
    report = site.report(now=time.time() + 3 * DAY + 60)
    assert (report.state, report.reason, report.next_slot) == ("running", "up 3d, idle", None)
    assert site.run("status").returncode == 0
    end(worker)
    job = site.job()
    assert (job["state"], job["reason"], site.run("status").returncode) == ("crashed", "the worker is gone", 1)
    site.run("ack", "job", "--for", "1h", "--reason", "moving")
    assert site.job()["state"] == "acked"


def test_a_live_worker_whose_heartbeat_stops_is_silent(site):
    start_worker(configure(site, f'{watched(site)}\nheartbeat = {{ path = "beat", max_age = "1m" }}'))
    site.write("beat", "")
    assert [site.report(now=time.time() + later).state for later in (0, 90)] == ["running", "silent"]


def test_a_worker_that_nothing_shows_is_unknown(site):
    assert configure(site).report().reason == "nothing shows whether it is up"


def test_a_worker_takes_no_schedule_of_its_own_and_ignores_the_default(site):
    assert "has no slots" in configure(site, 'schedule = "0 6 * * *"').run("status").stderr
    site.configure('schedule = "0 6 * * *"\n[jobs.job]\ntype = "worker"')
    assert site.config().job("job").schedule == ()


def test_only_a_dead_owners_entry_is_reset_while_the_others_go_on(site):
    configure(site, f'{watched(site)}\nlock = "job.lock"')
    holder = f"import fcntl; lock = open('job.lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)\n{site.read('work.py')}"
    site.write("work.py", holder)
    live = start_worker(site)
    owners = [f"{HERE}:{DEAD_PID}", f"{HERE}:{live.pid}", f"elsewhere:{DEAD_PID}", "w1"]
    write_claims(site, *({"locked_by": owner, "locked_at": ago(0)} for owner in owners), {"pid": DEAD_PID})
    job = site.job()
    assert (job["state"], job["reason"]) == ("stuck", "2 entries are still processing, with no live owner")
    assert (site.json("reset", "job", "--yes")["applied"], waiting(site)) == (True, "aez")
    assert (site.job()["state"], verdict(site)) == ("running", "nothing_to_do")
    assert [verdict(site, "--entry", id) for id in "bcd"] == ["blocked", "needs_force", "needs_force"]


def test_a_restarted_worker_does_not_hide_the_entry_that_its_predecessor_lost(site):
    start_worker(configure(site, watched(site)))
    write_claims(site, {"claimed_at": ago(120)}, {"claimed_at": ago(0)}, {"claimed_at": ago(120), "heartbeat": ago(0)})
    assert site.job()["findings"][0]["evidence"] == "It was claimed before any live worker started."
    site.run("reset", "job", "--yes")
    assert (waiting(site), verdict(site, "--entry", "b")) == ("az", "needs_force")


def test_an_older_worker_of_another_job_may_hold_the_entry(site):
    other = f'[jobs.other]\ntype = "worker"\nqueue = "q.json"\nprocess = "{site.folder}/other.py"'
    configure(site, f"{watched(site)}\n{other}")
    first = site.spawn([sys.executable, site.write("other.py", site.read("work.py"))])
    wait_for((site.folder / f"up.{first.pid}").exists)
    write_claims(site, {"claimed_at": ago(120)}, {"claimed_at": ago(0)})
    assert [verdict(site, "--entry", id) for id in "ab"] == ["ready", "needs_force"]


def test_a_time_with_no_zone_must_be_older_in_utc_too(site):
    start_worker(configure(site, f'{watched(site)}\ntimezone = "Asia/Tokyo"'))
    write_claims(site, {"claimed_at": ago(0).rstrip("Z")})
    assert verdict(site, "--entry", "a") == "needs_force"


@pytest.mark.parametrize("sign", ["heartbeat_at", "locked_until"])
def test_an_old_heartbeat_or_lease_alone_is_stale_and_needs_force(site, sign):
    live = start_worker(configure(site, watched(site)))
    old = {"locked_at": ago(900), sign: ago(600)}
    kept_up = {"locked_by": "w2", "locked_at": ago(DAY), sign: ago(-60 if sign == "locked_until" else 0)}
    held = {"locked_by": f"{HERE}:{live.pid}", sign: ago(600)}
    write_claims(site, {"locked_by": "w1", **old}, kept_up, {"locked_by": "elsewhere:7", **old}, held)
    job = site.job()
    assert (job["state"], job["findings"][0]["count"]) == ("stale", 3)
    assert (site.run("reset", "job", "--yes").returncode, waiting(site)) == (3, "z")
    site.run("reset", "job", "--yes", "--force", "--reason", "w1 was switched off")
    assert (waiting(site), verdict(site, "--entry", "d")) == ("az", "blocked")


def test_an_entry_held_past_the_timeout_is_hung_or_stale(site):
    live = start_worker(configure(site, f'{watched(site)}\ntimeout = "10m"'))
    write_claims(site, {"pid": live.pid, "claimed_at": ago(0)}, {"locked_by": "elsewhere:7", "claimed_at": ago(0)})
    kinds = [[each.kind for each in site.report(now=time.time() + later).findings] for later in (300, 900)]
    assert kinds == [[], ["hung", "stale"]]


def test_an_entry_with_no_owner_and_no_time_is_never_all_well(site):
    worker = start_worker(configure(site, watched(site), [{}]))
    printed = site.run("status").stdout
    assert (site.report().unproven, "All well" in printed, verdict(site)) == (True, False, "nothing_to_do")
    end(worker)
    assert verdict(site) == "ready"


def test_a_child_that_outlives_the_owner_keeps_the_entry(site):
    configure(site, watched(site))
    owner = site.spawn(["sh", "-c", "(while [ ! -e done ]; do sleep 0.1; done) & echo $! > child"])
    owner.wait()
    write_claims(site, {"pid": owner.pid})
    try:
        assert verdict(site, "--entry", "a") == "needs_force"
    finally:
        site.write("done", "")
    wait_for(lambda: verdict(site) == "ready")


def test_a_wrapped_worker_outlives_its_timeout_and_a_steady_restart_closes_its_crash(site):
    configure(site, f'command = ["{sys.executable}", "{site.folder}/work.py"]\ntimeout = "1s"\nsafety = "idempotent"')

    def start():
        wrapper = site.start("run", "job")
        marker = wait_for(lambda: next(site.folder.glob("up.*"), None))
        marker.unlink()
        return wrapper, int(marker.suffix[1:])

    wrapper, pid = start()
    try:
        write_claims(site, {"pid": DEAD_PID}, {"pid": pid})
        assert (site.json("reset", "job", "--yes")["applied"], waiting(site)) == (True, "az")
        assert site.json("rerun", "job", "--dry-run")["verdict"] == "blocked"
        assert (site.report(now=time.time() + DAY).state, is_alive(pid)) == ("running", True)
    finally:
        site.run("stop", "job", "--yes")
    wrapper.wait()
    assert site.report().reason == "the worker is gone"
    site.run("pause", "job", "--for", "1h", "--reason", "moving", "--yes")
    assert site.open_kinds() == ["failed", "stuck"]
    site.run("resume", "job", "--yes")
    start()
    try:
        assert waiting(site) == "abz"
        assert [site.report(now=time.time() + later).state for later in (0, 400)] == ["failed", "running"]
    finally:
        site.run("stop", "job", "--yes")


def test_an_owner_that_dies_after_the_plan_neither_stops_the_reset_nor_joins_it(site):
    doomed = start_worker(configure(site, watched(site)))
    write_claims(site, {"pid": DEAD_PID}, {"pid": doomed.pid})
    plan = propose(site.config(), Request("reset", "job")).plan
    end(doomed)
    assert (perform(site.config(), plan, "ann").applied, waiting(site)) == (True, "az")
