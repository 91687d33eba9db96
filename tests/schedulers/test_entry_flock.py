"""An operator's run of a job whose crontab line is `flock -n FILE runroll run JOB`."""

import time

import pytest

from tests.schedulers.sandbox import RUNROLL
from tests.support import DAY, utc, wait_for

CALL = f"{RUNROLL} --config /srv/c.toml"
WORK = "echo $RUNROLL_SLOT >> began; while [ -e hold ]; do sleep 0.05; done; ! rm fail"


def give_gap(sandbox, keys=""):
    """Make a daily job that has missed two slots, and whose latest has only just come. Return those three slots."""
    slot = int(time.time()) - 10
    sandbox.write("/etc/cron.d/job", f"0 0 1 1 * root flock -n /srv/shared {CALL} run job\n")
    job = f"""scheduler = "cron:runroll run job"\nschedule = "oncalendar:*-*-* {utc(slot)[11:19]} UTC"
        type = "sequence"\non_missed = "catch_up"\nsince = {utc(slot - 3 * DAY + 1)}
        cwd = "/srv"\ncommand = "{WORK}"\nsafety = "idempotent"\n{keys}"""
    sandbox.write("/srv/c.toml", f'state_dir = "/srv/state"\n[jobs.job]\n{job}\n')
    sandbox.shell("touch /srv/began")
    return [utc(slot - 2 * DAY), utc(slot - DAY), utc(slot)]


def began(sandbox):
    return sandbox.path("/srv/began").read_text().split()


def wait_until_free(sandbox):
    sandbox.shell("flock -w 60 /srv/shared true")


@pytest.mark.parametrize("keys", ["", 'lock = "/srv/shared"'])
def test_a_slot_that_the_lock_turns_away_is_run_after_an_extra(sandbox, keys):
    slots = give_gap(sandbox, keys)
    sandbox.shell(f"touch /srv/hold; {CALL} start job --yes")
    assert sandbox.run("flock", "-n", "/srv/shared", "true").returncode == 1  # as cron's start would
    sandbox.shell("rm /srv/hold")
    wait_until_free(sandbox)
    assert began(sandbox)[1:] == slots[-1:]


def test_so_is_one_that_comes_later_unless_the_job_is_paused(sandbox):
    give_gap(sandbox)
    slot = int(time.time()) + 8
    sandbox.shell(f"sed -i 's/..:..:.. UTC/{utc(slot)[11:19]} UTC/' /srv/c.toml")
    sandbox.shell(f"touch /srv/hold; {CALL} start job --yes; {CALL} pause job --reason enough --yes")
    wait_for(lambda: time.time() > slot + 1)
    sandbox.shell("rm /srv/hold")
    wait_until_free(sandbox)
    last = sandbox.json("--config", "/srv/c.toml", "show", "job")["runs"][-1]
    assert (len(began(sandbox)), last["slot"], last["outcome"]) == (1, utc(slot), "skipped")


@pytest.mark.parametrize("fails", [False, True])
def test_a_backfill_lets_the_live_slot_go_next_even_if_it_fails(sandbox, fails):
    first, second, live = give_gap(sandbox, 'max_lateness = "3d"')
    if fails:
        sandbox.shell("touch /srv/fail")
    done = sandbox.run("sh", "-c", f"{CALL} backfill job --to {second} --yes --wait")
    wait_until_free(sandbox)
    assert (done.returncode, began(sandbox)) == ((1, [first, live]) if fails else (0, [first, live, second]))


def test_a_backfill_waits_for_the_lock_and_stop_ends_it_meanwhile(sandbox):
    give_gap(sandbox)
    sandbox.shell(f"flock /srv/shared sh -ec '{CALL} backfill job --yes; {CALL} stop job --yes'")

    def series():
        return sandbox.json("--config", "/srv/c.toml", "show", "job")["series"]

    wait_for(lambda: series().get("result"))
    assert (series()["exit_code"], began(sandbox)) == (143, [])
