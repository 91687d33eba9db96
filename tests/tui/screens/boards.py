"""Boards as plain values, for the functions that turn a board into lines."""

from msgspec.structs import replace

from console.backend.summaries import detail_of
from console.model.board import Board
from console.model.job import Job, Probe, Safety, Source, Step
from console.model.records import Beat, Entry, Location, Outcome, Phase, Run, SourceReport
from console.model.states import State
from console.model.verdict import Finding, JobReport, Outage, Slot

MINUTE, HOUR, DAY = 60, 3600, 86400
MIDNIGHT = 1799280000  # Thursday 7 January 2027, UTC
NOW = MIDNIGHT + 7 * HOUR + 42 * MINUTE
SINCE = NOW - DAY


def history(last, every, count, took, **latest):
    """Runs that went well, oldest first, but for what `latest` says of the last."""
    times = [last - every * back for back in reversed(range(count))]
    runs = [Run(Outcome.OK, at, at + took * (8 + n * 7 % 5) // 10, slot=at, id=f"r{n}") for n, at in enumerate(times)]
    return (*runs[:-1], replace(runs[-1], **latest))


def report(name, state, reason, runs=(), schedule="0 * * * *", findings=(), missed=(), job=None, **rest):
    slots = [Slot(run.slot, run.outcome, run.started - run.slot > 300, run=run) for run in runs if run.slot]
    slots = sorted([*slots, *(Slot(at, Outcome.MISSED) for at in missed)], key=lambda slot: slot.scheduled)
    full = JobReport(
        Job(name, user="ops", schedule=(schedule,), **{"command": f"./{name}.sh", **(job or {})}),
        state,
        reason,
        attention=any(finding.open for finding in findings),
        findings=tuple(findings),
        slots=tuple(slot for slot in slots if slot.scheduled >= SINCE or slot is slots[-1]),
        runs=tuple(runs),
        recent=tuple(slot.outcome for slot in slots[-8:]),
        last_run=runs[-1] if runs else None,
        **rest,
    )
    return detail_of(full)


def blog():
    began = MIDNIGHT - 16 * HOUR
    place = Location("/srv/blog/runs/r11/manifest.json", "json")
    died = {"outcome": Outcome.CRASHED, "ended": None, "stage": "image", "entry": "t-142", "pid": 4411}
    runs = history(began, 2 * DAY, 12, 400, location=place, **died)
    queue = Location("/srv/blog/intake.json", "json")
    steps = tuple(
        Step(name, f"./{name}", Safety.GUARDED, done_when=(Probe("file", f"/srv/blog/{{entry}}/{name}"),))
        for name in ("source", "draft", "image", "publish")
    )
    return report(
        "blog",
        State.CRASHED,
        "died in stage image",
        runs,
        "0 8 * * 1,3,5",
        [
            Finding(State.CRASHED, True, began, "died in stage image", "Process 4411 is gone.", run=runs[-1]),
            Finding(State.STUCK, True, began, "t-142 is still processing", "No live run owns it.", subject="t-142"),
        ],
        job={
            "heartbeat": (Source("heartbeat", "/srv/blog/beat"),),
            "steps": steps,
            "queue": (Source("queue", queue.path),),
            "logs": ("/srv/blog/logs/*.log",),
        },
        manifests=runs[-1:],
        entries=(
            Entry("t-141", "published", Phase.OK, queue),
            Entry("t-142", "processing", Phase.RUNNING, queue, since=began, pid=4411),
            Entry("t-143", "pending", Phase.WAITING, queue),
        ),
        sources=(
            SourceReport("manifests", "/srv/blog/runs/*/manifest.json", "json", 12, (), (("start", "began"),)),
            SourceReport("queue", queue.path, "json", 3, ("1 record has no id",), (("id", "topic_id"),)),
        ),
        beats=(Beat(began),),
        last_heartbeat=began,
        beat_due=MIDNIGHT + 32 * HOUR,
        next_slot=MIDNIGHT + 32 * HOUR,
    )


def morning():
    export = history(MIDNIGHT + 2 * HOUR, DAY, 10, 1500, outcome=Outcome.FAILED, exit_code=1, reason="disk full")
    late = history(MIDNIGHT + 6 * HOUR, 6 * HOUR, 9, 90, started=NOW - 55 * MINUTE, ended=NOW - 53 * MINUTE)
    gap = [MIDNIGHT + 3 * HOUR, MIDNIGHT + 4 * HOUR]
    warm = [run for run in history(MIDNIGHT + 7 * HOUR, HOUR, 30, 20) if run.slot not in gap]
    busy = history(NOW - 12 * MINUTE, DAY, 8, 1200, outcome=Outcome.RUNNING, ended=None)
    beats = (Beat(NOW - 6 * HOUR), Beat(NOW - 5 * HOUR, "ping", False, "not delivered: timed out"))
    jobs = (
        blog(),
        report(
            "billing-export",
            State.FAILED,
            "exit 1: disk full",
            export,
            "0 2 * * *",
            [Finding(State.FAILED, True, export[-1].time, "exit 1: disk full", "runs.db says so.", run=export[-1])],
            next_slot=MIDNIGHT + 26 * HOUR,
        ),
        report(
            "db-backup",
            State.MISSED,
            "due 03:00, never started",
            history(gap[0] - DAY, DAY, 9, 600),
            "0 3 * * *",
            [Finding(State.MISSED, True, gap[0], "due 03:00, never started", "The ledger has no run for it.")],
            gap[:1],
            next_slot=gap[0] + DAY,
        ),
        report(
            "mail-poller",
            State.SILENT,
            "no beat for 6h",
            (),
            "every 15m",
            [Finding(State.SILENT, True, NOW - 4 * HOUR, "no beat for 6h", "One is expected every 2h.")],
            job={"command": None},
            beats=beats,
            last_heartbeat=NOW - 6 * HOUR,
            beat_due=NOW - 4 * HOUR,
        ),
        report("warehouse", State.RUNNING, "12m so far, usually 20m", busy, "30 7 * * *", next_slot=NOW + DAY - 720),
        report(
            "crm-sync",
            State.LATE,
            "ran 06:47, 47m late",
            late,
            "0 */6 * * *",
            [Finding(State.LATE, False, late[-1].time, "ran 06:47, 47m late", scheduled=late[-1].slot)],
            next_slot=MIDNIGHT + 12 * HOUR,
        ),
        report(
            "cache-warm",
            State.OK,
            "took 20s",
            warm,
            findings=[Finding(State.MISSED, False, gap[0], "missed 2 slots", count=2, until=gap[1])],
            missed=gap,
            next_slot=MIDNIGHT + 8 * HOUR,
        ),
    )
    outage = Outage(gap[0], gap[1], ("db-backup", "cache-warm"), "2 jobs missed 03:00 to 04:00; booted at 04:20")
    return Board(NOW, SINCE, "web1", "UTC", jobs, (outage,))


def board_of(*reports, **rest):
    return Board(NOW, SINCE, "web1", "UTC", reports, **rest)


def healthy(name="cache-warm"):
    return report(name, State.OK, "took 20s", history(MIDNIGHT + 7 * HOUR, HOUR, 10, 20), next_slot=NOW + 18 * MINUTE)
