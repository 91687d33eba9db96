"""Configs with their data. Each is built when it is first asked for, and gives the path of its config."""

import json
import os
import time
from functools import wraps

from console.model.plan import AuditEntry
from console.model.records import Outcome
from console.state.writer import StateWriter
from tests.bench import histories
from tests.bench.histories import DAY, HOUR, MINUTE, Series, fleet, rows, stamp

WORST = "job-0000"
NEEDLE, LAST_WORDS = "Deadlock on shard 7", "shutting down cleanly"
GONE = 2**22 + 1  # above any pid
YEAR = 365 * 1440


def scene(build):
    @wraps(build)
    def built(lab, *arguments):
        config = lab.folder / "-".join(map(str, (build.__name__, *arguments))) / "config.toml"
        if not config.exists():
            config.parent.mkdir()
            config.write_text(f'state_dir = "state"\n[defaults]\ntimezone = "UTC"\n{build(config.parent, *arguments)}')
            os.sync()  # or the writing would go on during the timing
        return config

    return built


def table(job, **keys):
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in {"schedule": job.schedule[0], **keys}.items()]
    return f"[jobs.{job.name}]\n{''.join(lines)}"


@scene
def shared(folder, form, count, runs, period):
    """One ledger for all the jobs. `form` is jsonl, indexed or unindexed."""
    jobs, name = fleet(count, period), "runs.jsonl" if form == "jsonl" else "runs.db"
    if form == "jsonl":
        histories.write_jsonl(folder / name, rows(jobs, runs))
    else:
        histories.write_sqlite(folder / name, rows(jobs, runs), indexed=form == "indexed")
    return "".join(table(job, ledger=name) for job in jobs)


@scene
def apart(folder, form, count, runs, period):
    """A ledger for each job. `form` is jsonl or db."""
    jobs = fleet(count, period)
    history = {job.name: [] for job in jobs}
    for row in rows(jobs, runs):
        history[row.job].append(row)
    for name, own in history.items():
        if form == "jsonl":
            histories.write_jsonl(folder / f"{name}.jsonl", own)
        else:
            histories.write_sqlite(folder / f"{name}.db", own, indexed=False)
    return "".join(table(job, ledger=f"{job.name}.{form}") for job in jobs)


@scene
def unusual(folder, shape, form, runs):
    """One ledger for 50 hourly jobs, of a shape in which old rows have to be looked over."""
    jobs, name = fleet(50, HOUR), "runs.db" if form == "indexed" else f"runs.{form}"

    def records():
        for number, row in enumerate(rows(jobs, runs, failing=0)):
            word = "failed" if row.failed else "finished" if shape == "no-results" else "ok"
            pid = {"pid": GONE + number} if shape in ("pids", "pairs") else {}
            if shape == "pairs":
                yield {"job": row.job, "ts": stamp(row.started), "run_id": row.id, "status": "start", **pid}
            yield {"job": row.job, "ts": stamp(row.ended), "run_id": row.id, "status": word, **pid}

    histories.write_records(folder / name, records())
    pattern = r", pattern = '^(?P<job>\S+) (?P<at>\S+) (?P<id>\S+) (?P<status>\w+)'" if form == "txt" else ""
    return "".join(f'{table(job)}ledger = {{ path = "{name}"{pattern} }}\n' for job in jobs)


def _wrapped(job, **keys):
    return table(job, command=["true"], grace="1d", keep_history="9999d", **keys)


@scene
def wrapped(folder, count, runs, period):
    jobs = fleet(count, period)
    histories.write_store(folder / "state", jobs, rows(jobs, runs))
    return "".join(map(_wrapped, jobs))


@scene
def minutely(folder, runs):
    """One history, in our store and in a ledger, under a config for each type of job."""
    job = Series(WORST, MINUTE)
    history = list(rows([job], runs, failing=0.0001))
    histories.write_store(folder / "state", [job], history)
    histories.write_jsonl(folder / "runs.jsonl", history)
    for name, text in {
        "sequence": f'state_dir = "state"\n{_wrapped(job, type="sequence", timezone="UTC")}',
        "ledger": f'state_dir = "unused"\n{table(job, ledger="runs.jsonl", timezone="UTC")}',
        "ledger-sequence": f'state_dir = "unused"\n{table(job, ledger="runs.jsonl", type="sequence", timezone="UTC")}',
    }.items():
        (folder / f"{name}.toml").write_text(text)
    return _wrapped(job)


@scene
def idling(folder, runs, outcome):
    """A per-minute job whose every start has found its work done, or itself still running."""
    job = Series(WORST, MINUTE)
    skip = "overlap" if outcome is Outcome.SKIPPED else None
    histories.write_store(folder / "state", [job], rows([job], runs), outcome=outcome, skip=skip, steps=())
    return _wrapped(job)


@scene
def manifests(folder, count, crashed):
    """The latest `crashed` of them were never closed, and each has left an entry in processing."""
    job = Series(WORST, HOUR)
    history = list(rows([job], count))
    histories.write_manifests(folder / "runs", history[: count - crashed])
    for row in history[count - crashed :]:
        manifest = {"started_at": stamp(row.started), "pid": GONE, "entry_id": row.id}
        (folder / f"runs/{row.id}.json").write_text(json.dumps(manifest))
    (folder / "queue.json").write_text(json.dumps({row.id: "processing" for row in history[count - crashed :]}))
    return table(job, manifests="runs/*.json", queue="queue.json")


@scene
def queued(folder, name):
    """A queue, which the benchmark writes afresh before each reset, and a lock that proves its job dead."""
    (folder / "job.lock").touch()
    return f'[jobs.{WORST}]\nqueue = "{name}"\nlock = "job.lock"\n'


@scene
def logged(folder, size):
    histories.write_log(folder / "job.log", size, NEEDLE, LAST_WORDS)
    job = Series(WORST, DAY)
    histories.write_jsonl(folder / "runs.jsonl", [])
    return table(job, ledger="runs.jsonl", logs="job.log")


@scene
def office(folder, scale):
    """A bit of everything: 50 jobs of 1,000 runs, a crash with its queue, an audit and a crontab, times `scale`."""
    hourly, daily = fleet(50 * scale, HOUR)[1::2], fleet(50 * scale, DAY)[2::2]
    histories.write_sqlite(folder / "runs.db", rows(hourly, 1000), indexed=True)
    histories.write_store(folder / "state", daily, (row for row in rows(daily, 1000) if row.slot < time.time() - DAY))
    for number in range(100 * scale):
        entry = AuditEntry(0, time.time() - number * HOUR, "sam", "ack", WORST, "vendor outage", "1 finding closed")
        StateWriter(str(folder / "state")).record_intent(entry)
    crashed = Series(WORST, DAY, int(time.time() - 6 * HOUR) % DAY // 60 * 60)
    *closed, last = rows([crashed], 1000 * scale)
    histories.write_manifests(folder / "runs", closed)
    manifest = {"started_at": stamp(last.started), "pid": GONE, "stage": "image", "entry_id": "t-last"}
    (folder / "runs/last.json").write_text(json.dumps(manifest))
    histories.write_queue(folder / "queue.json", 1000 * scale)
    (folder / "beat").touch()
    lines = [f"{job.schedule[0]} /opt/{job.name}/run.sh >> /var/log/{job.name}.log 2>&1\n" for job in hourly + daily]
    (folder / "crontab").write_text("".join(lines))
    return "".join(
        (
            table(crashed, manifests="runs/*.json", queue="queue.json", command=["true"], safety="idempotent"),
            *(table(job, ledger="runs.db", heartbeat="beat") for job in hourly),
            *(table(job, command=["true"]) for job in daily),
            '[alerts]\nfailure = { command = "cat >/dev/null" }\nsilence = { command = "cat >/dev/null" }\n',
        )
    )
