import pytest

from console.doctor.checks import check_job
from console.doctor.facts import JobEnvironment, LastDrill, SetupFacts
from console.model.job import Job, Probe, Safety, Secret, Step
from console.model.records import Outcome, Run
from console.model.scheduler import SchedulerEntry
from console.model.states import State
from console.model.verdict import JobReport
from tests.support import at

NOW = at("2027-02-04T23:00Z")
DAY = 86400


def messages(check, *, entry=None, runs=(), usual=None, drill=None, wrapped=False, **keys):
    """Check a job that has these keys, and return the messages of one check, or of all for None."""
    report = JobReport(Job("job", **keys), State.OK, "", runs=runs, usual=usual, wrapped=wrapped)
    problems = check_job(report, SetupFacts(entry, (), JobEnvironment({}), drill=drill), NOW)
    return [f"{problem.severity}: {problem.message}" for problem in problems if check in (None, problem.check)]


def entry_of(*schedule, kind="cron", **keys):
    return SchedulerEntry("job", kind, "", "there", schedule, **{"timezone": "UTC", **keys})


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("20 2 * * *", ["advice: on 2027-03-28, Europe/Berlin skips 02:20: it runs after the jump"]),
        ("oncalendar:02:20", ["fault: on 2027-03-28, Europe/Berlin skips 02:20: that run is lost"]),
        (
            "15,45 2 * * *",
            ["fault: on 2027-03-28, Europe/Berlin skips 02:15: cron starts it 2 times at once, after the jump"],
        ),
        ("*/30 2 * 10 *", ["fault: on 2027-10-31, Europe/Berlin repeats 02:00: the job runs in both"]),
        *((quiet, []) for quiet in ("20 2 * * 1-5", "0 3 * * *", "*/30 * * * *", "oncalendar:02:20 UTC")),
    ],
)
def test_a_slot_in_a_clock_change(schedule, expected):
    assert messages("clock-change", schedule=(schedule,), timezone="Europe/Berlin") == expected


@pytest.mark.parametrize(
    ("schedule", "never"), [("0 0 31 2 *", True), ("oncalendar:2020-01-01", True), ("0 0 29 2 *", False)]
)
def test_a_schedule_that_never_fires(schedule, never):
    assert bool(messages("never-fires", schedule=(schedule,))) is never


@pytest.mark.parametrize(
    ("ours", "zone", "theirs", "agree"),
    [
        ("@daily", "UTC", "oncalendar:daily", True),
        ("every 15m", "UTC", "*/15 * * * *", True),
        ("every 15m", "UTC", "every 15m", True),
        ("every 15m", "UTC", "*/20 * * * *", False),
        ("every 15m", "UTC", "every 20m", False),
        ("0 8 * * 1-5", "UTC", "0 8 * * 2-6", False),
        ("0 8 * * *", "Asia/Tokyo", "0 8 * * *", False),
        ("0 8,20 * * *", "Europe/London", "0 8,20 * * *", False),
    ],
)
def test_a_config_that_disagrees_with_its_scheduler(ours, zone, theirs, agree):
    assert (messages("disagrees", schedule=(ours,), timezone=zone, entry=entry_of(theirs)) == []) is agree


def test_an_entry_for_another_user_or_job_disagrees_with_the_config():
    assert len(messages("disagrees", user="bob", entry=entry_of(user="alice", wraps="other"))) == 2


def test_two_lines_that_fire_together():
    assert messages("started-twice", entry=entry_of("50 * * * *", "20 13 * * *")) == []
    assert (
        "Mon 2027-02-08 13:00:00 UTC, so it starts twice"
        in messages("started-twice", entry=entry_of("@hourly", "0 13 * * 1"))[0]
    )


@pytest.mark.parametrize(
    ("offsets", "expected"),
    [
        ((-32400, -32398, -32399), "9 hours before"),
        ((0, 3601, 3660, 3602), "1 hour after"),
        ((3600, 3600, 0), None),
        ((3600, 7200, 3600), None),
        ((5400, 5400, 5400), None),
        ((3600, 3600), None),
    ],
)
def test_runs_that_are_steadily_whole_hours_off(offsets, expected):
    runs = tuple(Run(Outcome.OK, at("2027-02-01T09:00Z") + day * DAY + offset) for day, offset in enumerate(offsets))
    hints = messages("time-zone", schedule=("0 9 * * *",), runs=runs)
    assert [expected in hint for hint in hints] == ([True] if expected else [])


def test_a_delay_that_the_timer_allows_is_not_taken_for_a_wrong_zone():
    runs = tuple(Run(Outcome.OK, at("2027-02-01T10:00Z") + day * DAY) for day in range(3))
    assert messages("time-zone", schedule=("0 9 * * *",), runs=runs, scheduler=entry_of(jitter=7200)) == []


@pytest.mark.parametrize(
    ("usual", "wrapped", "expected"), [(719, False, []), (720, False, ["fault"]), (720, True, ["advice"])]
)
def test_a_usual_run_close_to_the_interval(usual, wrapped, expected):
    problems = messages("runtime", schedule=("*/15 * * * *",), usual=usual, wrapped=wrapped)
    assert [problem.partition(":")[0] for problem in problems] == expected


def test_the_first_step_with_no_safety_is_named():
    probed = Step("draft", "x", done_when=(Probe("file", "/d/{date}"),))
    steps = (Step("fetch", safety=Safety.IDEMPOTENT), probed, Step("publish", "x"), Step("mail", "x"))
    assert messages("safety", steps=steps) == [
        "advice: step publish is the first that is not known to be safe to repeat"
    ]


def test_an_unkeyed_probe():
    probes = (Probe("file", "/{job}/out"), Probe("file", "/out", "{date}"), Probe("command", "true"))
    assert [problem.split()[3] for problem in messages("unkeyed-probe", done_when=probes)] == ["/{job}/out"]


@pytest.mark.parametrize(
    ("drill", "expected"),
    [
        (LastDrill(NOW - DAY, True), []),
        (LastDrill(NOW - 200 * DAY, True), ["advice: its last drill was 200d ago"]),
        (LastDrill(NOW - 3 * DAY, False), ["fault: its last drill, 3d ago, failed"]),
    ],
)
def test_a_hardened_job_has_no_problem_but_its_drill(drill, expected):
    keys = {"safety": Safety.IDEMPOTENT, "timeout": 60, "ping_url": Secret(file="/p"), "policy_declared": True}
    assert messages(None, wrapped=True, drill=drill, **keys) == expected
