import os
from datetime import UTC, datetime

import pytest

from console.model.records import Outcome, TimeWindow
from console.schedulers.history import HistoryCache
from console.schedulers.systemd import runs
from tests.schedulers.hosts import ALICE
from tests.support import at

NOW = at("2027-01-02T12:00:30Z")
WINDOW = TimeWindow(NOW - 86400)
STARTING = {"MESSAGE_ID": runs.STARTING}
FINISHED = {"MESSAGE_ID": runs.START_DONE, "message": "Finished a.service."}
STARTED = {"MESSAGE_ID": runs.START_DONE, "message": "Started a.service."}
SUCCEEDED = {"MESSAGE_ID": runs.UNIT_SUCCEEDED}
IDLE = {"LoadState": "loaded", "ActiveState": "inactive", "Result": "success"}


def exited(how, status):
    return {"MESSAGE_ID": runs.PROCESS_EXIT, "EXIT_CODE": how, "EXIT_STATUS": str(status)}


def failed(result):
    return {"MESSAGE_ID": runs.UNIT_FAILED, "UNIT_RESULT": result}


def log(host, *events, start=NOW - 100, run="r1"):
    """Add the manager's records of one run to the journal, a second apart."""
    for step, event in enumerate(events):
        host.log(start + step, **{"_PID": "1", "UNIT": "a.service", "INVOCATION_ID": run, **event})


def stamp(time):
    return f"{datetime.fromtimestamp(time, UTC):%a %Y-%m-%d %H:%M:%S} UTC"


def read(host, kind="oneshot", **options):
    """Install an hourly timer with a service of this type, and return its history."""
    host.timer("a", "OnCalendar=hourly", f"Type={kind}\nExecStart=/bin/a", **options)
    entry = host.only()
    return HistoryCache([entry], host.machine, lambda: NOW).history(entry, WINDOW)


def results(history):
    return [(run.outcome, run.exit_code) for run in history.reading.items]


@pytest.mark.parametrize(
    ("kind", "events", "result"),
    [
        ("oneshot", [STARTING, SUCCEEDED, FINISHED], (Outcome.OK, 0)),
        (
            "oneshot",
            [STARTING, exited("exited", 3), failed("exit-code"), {"MESSAGE_ID": runs.START_FAILED}],
            (Outcome.FAILED, 3),
        ),
        ("oneshot", [STARTING, exited("killed", 15), failed("timeout")], (Outcome.TIMED_OUT, 143)),
        ("oneshot", [STARTING, FINISHED, exited("exited", 1), failed("exit-code")], (Outcome.FAILED, 1)),
        ("oneshot", [STARTING], (Outcome.RUNNING, None)),
        ("oneshot", [FINISHED], (Outcome.OK, 0)),
        (
            "oneshot",
            [STARTING, {"MESSAGE_ID": runs.UNIT_SKIPPED, "UNIT_RESULT": "exec-condition"}, STARTED],
            (Outcome.SKIPPED, None),
        ),
        (
            "oneshot",
            [{**STARTED, "message": "a.service was skipped because of a condition", "INVOCATION_ID": ""}],
            (Outcome.SKIPPED, None),
        ),
        (
            "oneshot",
            [{"MESSAGE_ID": runs.START_FAILED, "JOB_RESULT": "dependency", "INVOCATION_ID": ""}],
            (Outcome.FAILED, None),
        ),
        ("simple", [STARTED], (Outcome.RUNNING, None)),
        ("simple", [STARTED, SUCCEEDED], (Outcome.OK, 0)),
        ("simple", [STARTED, exited("exited", 203), failed("exit-code")], (Outcome.FAILED, 203)),
        ("simple", [STARTED, {"MESSAGE_ID": runs.STOPPING}, SUCCEEDED], (Outcome.FAILED, None)),
        ("notify", [STARTING, STARTED], (Outcome.RUNNING, None)),
        ("simple", [{**STARTED, "message": [27, 255]}], (Outcome.RUNNING, None)),
        ("simple", [{**STARTED, "message": "Started a.service - Mail the skipped orders."}], (Outcome.RUNNING, None)),
    ],
)
def test_what_the_journal_says(host, kind, events, result):
    log(host, *events)
    assert results(read(host, kind)) == [result]


def test_records_that_the_manager_did_not_write_are_ignored(host):
    log(host, STARTING, {**FINISHED, "_PID": "77"})
    host.units["a.service"] = IDLE
    history = read(host)
    assert (results(history), history.active) == ([(Outcome.RUNNING, None)], False)
    assert history.covered == ((NOW - 100, float("inf")),)


def test_success_in_the_manager_with_no_time_is_no_run(host):
    host.log(NOW - 500)
    host.units["a.service"] = {**IDLE, "ExecMainStatus": "0", "InactiveExitTimestamp": ""}
    assert results(read(host)) == []


def test_the_manager_closes_a_run_whose_end_the_journal_has_not_got_yet(host):
    log(host, STARTING)
    times = {"InactiveExitTimestamp": stamp(NOW - 100), "ExecMainExitTimestamp": stamp(NOW - 1)}
    host.units["a.service"] = {**IDLE, **times, "InvocationID": "r1", "ExecMainCode": "1", "ExecMainStatus": "0"}
    (run,) = read(host).reading.items
    assert (run.outcome, run.duration, run.id) == (Outcome.OK, 99, "r1")


def test_a_run_that_began_after_the_manager_was_asked_is_not_called_idle(host):
    log(host, STARTING, start=NOW + 0.01)
    host.units["a.service"] = IDLE
    assert read(host).active is None


def test_without_the_journal_the_last_run_is_still_known(host):
    host.uid = ALICE.uid
    assert "add this user to the group systemd-journal" in read(host).reading.report.problems[0]
    host.units["a.service"] = {
        **IDLE,
        "ActiveState": "activating",
        "MainPID": "88",
        "InactiveExitTimestamp": stamp(NOW - 10),
    }
    history = read(host)
    assert (results(history), history.active, history.pid) == ([(Outcome.RUNNING, None)], True, 88)
    assert history.covered == ((NOW - 30, float("inf")),)


def test_a_users_plain_service_with_no_end_ran(host):
    fields = {"_UID": str(ALICE.uid), "SYSLOG_IDENTIFIER": "systemd", "USER_UNIT": "a.service"}
    host.log(NOW - 100, **STARTED, **fields, USER_INVOCATION_ID="r1")
    assert results(read(host, "simple", folder="/home/alice/.config/systemd/user")) == [(Outcome.RAN, None)]


def test_many_jobs_share_each_call_and_an_idle_manager_is_left_alone(host):
    for number in range(30):
        host.timer(f"job{number}")
    host.timer("a", service="Type=oneshot\nExecStart=/bin/a")
    host.log(NOW - 500)
    units = host.path("/run/systemd/units")
    units.mkdir()
    entries, clock = host.discover()[0], [NOW]
    cache = HistoryCache(entries.values(), host.machine, lambda: clock[0])

    def refresh():
        clock[0] += 2
        host.calls.clear()
        cache.begin()
        return {name: cache.history(entry, WINDOW) for name, entry in entries.items()}

    first = refresh()
    assert len(host.calls) == 3
    refresh()
    assert all(history is first[name] for name, history in refresh().items()) and host.calls == []
    log(host, STARTING, FINISHED, start=NOW)
    os.utime(units, (1, 1))
    changed = {name: results(history) for name, history in refresh().items() if history is not first[name]}
    assert (changed, len(host.calls)) == ({"a": [(Outcome.OK, 0)]}, 2)
