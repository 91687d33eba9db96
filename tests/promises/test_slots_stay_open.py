"""A later slot, an old acknowledgement, an edit or a removed file does not settle what a slot still owes."""

import json
import os
import time

import pytest

from tests.support import DAY, daily, daily_slot, utc, wait_for

FORCE = ("--yes", "--force", "--reason", "test")
DAILY = f'[jobs.job]\nschedule = "{daily()}"\n'
SEQUENCE = f'{DAILY}type = "sequence"\n'
HOUR = 3600


def date(days_ago):
    return utc(daily_slot(days_ago))[:10]


def rows(*days, status="ok"):
    """Return a ledger row for the slot of each of these days ago."""
    return [{"started_at": utc(daily_slot(day) + 1), "status": status} for day in days]


def state_at(site, shift):
    """Return the job's state under a clock that is `shift` seconds ahead."""
    return json.loads(site.run_shifted(shift, "status", "--json").stdout)["jobs"][0]["state"]


def write_heartbeat(site, name, age, content=""):
    path = site.write(name, content)
    os.utime(path, (time.time() - age,) * 2)
    return path


@pytest.mark.parametrize("remedy", [("rerun", "job", "--wait", *FORCE), ("ack", "job", "--reason", "test")])
def test_a_stopped_slot_of_a_sequence_outlasts_the_next_success(site, remedy):
    site.write("job.sh", 'trap "exit 0" TERM\n[ -e began ] || { touch began; sleep 30 & wait; }\n')
    site.configure(f'{SEQUENCE}command = "exec sh job.sh"')
    wrapper = site.start("run", "job")
    wait_for((site.folder / "began").exists)
    site.run("stop", "job", "--yes")
    wrapper.wait()
    assert site.open_kinds() == ["unknown"]
    assert site.run_shifted(DAY, "run", "job").returncode == 0
    assert state_at(site, DAY) == "unknown"
    assert site.run_shifted(DAY, *remedy).returncode == 0
    assert site.run_shifted(DAY, "status").returncode == 0


def test_a_slot_with_an_unknown_word_outlasts_its_row(site):
    site.write_lines("runs.jsonl", [*rows(2), *rows(1, status="wobbly"), *rows(0)])
    site.configure(f'{SEQUENCE}ledger = "runs.jsonl"')
    assert site.open_kinds() == ["unknown"]
    site.write_lines("runs.jsonl", rows(0))
    assert site.open_kinds() == ["unknown"]


@pytest.mark.parametrize("kept", [(1, 0), (0,)])
@pytest.mark.parametrize("remedy", ["file", "rerun", "ack"])
def test_a_sequences_missing_output_outlasts_the_next_success(site, remedy, kept):
    site.write_lines("runs.jsonl", rows(1))
    settings = 'ledger = "runs.jsonl"\ndone_when = { file = "out-{date}" }\ncommand = "touch out-$RUNROLL_DATE"'
    site.configure(SEQUENCE + settings)
    assert state_at(site, -DAY) == "mismatch"
    site.write_lines("runs.jsonl", rows(*kept))
    site.write(f"out-{date(0)}", "")
    assert site.open_kinds() == site.open_kinds() == ["mismatch"]
    if remedy == "file":
        site.write(f"out-{date(1)}", "")
    elif remedy == "rerun":
        assert site.json("rerun", "job", "--wait", *FORCE)["slot"] == utc(daily_slot(1))
    else:
        site.run("ack", "job", "--reason", "test")
    assert site.open_kinds() == site.open_kinds() == []


@pytest.mark.parametrize("schedule", [f'schedule = "{daily()}"', 'schedule = "every 1d"', ""])
def test_an_acknowledged_silence_opens_again(site, schedule):
    write_heartbeat(site, "beat", 3 * DAY)
    site.configure(f'[jobs.job]\n{schedule}\nheartbeat = {{ path = "beat", max_age = "1d" }}')
    site.run("ack", "job", "--reason", "test")
    assert state_at(site, 12 * HOUR) == "acked"
    assert state_at(site, 27 * HOUR) == "silent"


@pytest.mark.parametrize("schedule", ['schedule = "every 1d"', ""])
def test_an_acknowledged_hung_run_with_no_slots_opens_again(site, schedule):
    site.configure(f'[jobs.job]\n{schedule}\ncommand = "touch began; exec sleep 60"')
    wrapper = site.start("run", "job")
    wait_for((site.folder / "began").exists)
    site.run_shifted(2 * HOUR, "ack", "job", "--reason", "test")
    states = [state_at(site, hours * HOUR) for hours in (12, 28)]
    wrapper.terminate()
    wrapper.wait()
    assert states == ["running", "hung"]


@pytest.mark.parametrize(("before", "after"), [("every 1d", daily()), (daily(), "every 30d")])
def test_a_silence_outlasts_another_kind_of_schedule(site, before, after):
    write_heartbeat(site, "beat", 5 * DAY)
    site.configure(f'[jobs.job]\nschedule = "{before}"\nheartbeat = "beat"')
    assert state_at(site, -HOUR) == "silent"
    site.configure(f'[jobs.job]\nschedule = "{after}"\nheartbeat = "beat"')
    assert site.open_kinds() == ["silent"]
    write_heartbeat(site, "beat", 0)
    assert site.job()["state"] == "ok"


def test_a_silence_outlasts_its_file(site):
    old = write_heartbeat(site, "beats/old.beat", 5 * DAY)
    site.configure('[jobs.job]\nheartbeat = { path = "beats/*.beat", max_age = "1h" }')
    assert site.open_kinds() == ["silent"]
    old.unlink()
    assert site.open_kinds() == site.open_kinds() == ["silent"]
    write_heartbeat(site, "beats/new.beat", 0)
    assert site.job()["state"] == "ok"


def test_a_run_of_ours_leaves_each_dated_row_on_its_day(site):
    site.write("runs.csv", f"date,status\n{date(2)},ok\n{date(1)},failed\n")
    site.configure(f'{SEQUENCE}ledger = "runs.csv"\ncommand = "echo $RUNROLL_DATE,ok >> runs.csv"')
    assert site.json("rerun", "job", "--wait", *FORCE)["slot"] == utc(daily_slot(1))
    site.write("runs.csv", f"{site.read('runs.csv')}{date(0)},ok\n")
    assert site.open_kinds() == []


@pytest.mark.parametrize("job", [DAILY, SEQUENCE])
def test_an_exit_of_0_does_not_make_good_the_failed_row_of_its_day(site, job):
    site.write("runs.csv", f"date,status\n{date(1)},ok\n")
    site.configure(f'{job}ledger = "runs.csv"\ncommand = "echo $RUNROLL_DATE,failed >> runs.csv"')
    site.run("rerun", "job", "--wait", *FORCE)
    assert site.open_kinds() == ["failed"]


def test_a_sequence_of_dated_rows_begins_on_its_first_day(site):
    site.write("runs.csv", f"date,status\n{date(2)},ok\n{date(0)},ok\n")
    site.configure(f'{SEQUENCE}ledger = "runs.csv"')
    assert [(each["kind"], each["count"]) for each in site.job()["findings"] if each["open"]] == [("missed", 1)]


@pytest.mark.parametrize(
    ("key", "is_done"),
    [
        (f"bill:{date(0)}", False),
        (f"bill-{date(0).replace('-', '')}", False),
        (f"bill:{utc(daily_slot(0))}", False),
        (f"bill:{date(1)}", True),
        (f"bill:{date(1)}:made-{date(0)}", True),
        ("bill:20999999", True),
    ],
)
def test_a_rerun_is_judged_by_the_date_in_its_own_key(site, key, is_done):
    site.write_lines("runs.jsonl", rows(2, 0))
    row = {"started_at": "NOW", "run_key": key, "status": "ok"}
    site.write("job.sh", f"echo '{json.dumps(row)}' | sed s/NOW/$(date +%s)/ >> runs.jsonl")
    site.configure(f'{SEQUENCE}ledger = "runs.jsonl"\ncommand = "sh job.sh"')
    assert site.run("rerun", "job", "--wait", *FORCE).returncode == (0 if is_done else 1)
    assert site.open_kinds() == ([] if is_done else ["failed"])
