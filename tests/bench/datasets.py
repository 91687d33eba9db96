"""The configs and data that the benchmarks run on."""

import json
import os
import time
from functools import wraps

from console.model.plan import AuditEntry
from console.model.records import Outcome
from console.state.writer import StateWriter
from tests.bench import histories
from tests.bench.histories import DAY, HOUR, MINUTE, PeriodicJob, iso_time, make_jobs, past_runs

WORST_JOB = "job-0000"
SEARCH_TEXT, LAST_LINE = "Deadlock on shard 7", "shutting down cleanly"
DEAD_PID = 2**22 + 1  # above any pid
MINUTES_IN_YEAR = 365 * 1440


def dataset(build):
    """Decorate a function that fills a folder and returns its jobs' tables.

    The result takes the harness in the place of the folder, builds the data only once, and returns the config's path.
    """

    @wraps(build)
    def built(harness, *arguments):
        config = harness.folder / "-".join(map(str, (build.__name__, *arguments))) / "config.toml"
        if not config.exists():
            config.parent.mkdir()
            config.write_text(f'state_dir = "state"\n[defaults]\ntimezone = "UTC"\n{build(config.parent, *arguments)}')
            os.sync()  # or the writing would go on during the timing
        return config

    return built


def job_table(job, **keys):
    """Return a job's table as TOML."""
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in {"schedule": job.schedule[0], **keys}.items()]
    return f"[jobs.{job.name}]\n{''.join(lines)}"


@dataset
def shared_ledger(folder, form, count, runs, period):
    """Write one ledger for all the jobs. `form` is jsonl, indexed or unindexed."""
    jobs = make_jobs(count, period)
    if form == "jsonl":
        name = "runs.jsonl"
        histories.write_jsonl(folder / name, past_runs(jobs, runs))
    else:
        name = "runs.db"
        histories.write_sqlite(folder / name, past_runs(jobs, runs), indexed=form == "indexed")
    return "".join(job_table(job, ledger=name) for job in jobs)


@dataset
def ledger_per_job(folder, form, count, runs, period):
    """Write a ledger for each job. `form` is jsonl or db."""
    jobs = make_jobs(count, period)
    history = {job.name: [] for job in jobs}
    for run in past_runs(jobs, runs):
        history[run.job].append(run)
    for name, own in history.items():
        if form == "jsonl":
            histories.write_jsonl(folder / f"{name}.jsonl", own)
        else:
            histories.write_sqlite(folder / f"{name}.db", own, indexed=False)
    return "".join(job_table(job, ledger=f"{job.name}.{form}") for job in jobs)


@dataset
def ledger_of_shape(folder, shape, form, runs):
    """Write one ledger for 50 hourly jobs, of a shape in which old rows have to be checked for trouble."""
    jobs = make_jobs(50, HOUR)
    name = "runs.db" if form == "indexed" else f"runs.{form}"

    success_word = "finished" if shape == "no-results" else "ok"

    def records():
        for number, run in enumerate(past_runs(jobs, runs, failing=0)):
            word = "failed" if run.failed else success_word
            pid = {"pid": DEAD_PID + number} if shape in ("pids", "pairs") else {}
            if shape == "pairs":
                yield {"job": run.job, "ts": iso_time(run.started), "run_id": run.id, "status": "start", **pid}
            yield {"job": run.job, "ts": iso_time(run.ended), "run_id": run.id, "status": word, **pid}

    histories.write_records(folder / name, records())
    pattern = r", pattern = '^(?P<job>\S+) (?P<at>\S+) (?P<id>\S+) (?P<status>\w+)'" if form == "txt" else ""
    return "".join(f'{job_table(job)}ledger = {{ path = "{name}"{pattern} }}\n' for job in jobs)


def _wrapped_job_table(job, **keys):
    return job_table(job, command=["true"], grace="1d", keep_history="9999d", **keys)


@dataset
def wrapped_jobs(folder, count, runs, period):
    """Write a state database for jobs that the wrapper runs."""
    jobs = make_jobs(count, period)
    histories.write_state_database(folder / "state", jobs, past_runs(jobs, runs))
    return "".join(map(_wrapped_job_table, jobs))


@dataset
def per_minute_job(folder, runs):
    """Write one history, to the state database and to a ledger, with a config for each type of job."""
    job = PeriodicJob(WORST_JOB, MINUTE)
    history = list(past_runs([job], runs, failing=0.0001))
    histories.write_state_database(folder / "state", [job], history)
    histories.write_jsonl(folder / "runs.jsonl", history)
    for name, text in {
        "sequence": f'state_dir = "state"\n{_wrapped_job_table(job, type="sequence", timezone="UTC")}',
        "ledger": f'state_dir = "unused"\n{job_table(job, ledger="runs.jsonl", timezone="UTC")}',
        "ledger-sequence": f'state_dir = "unused"\n{job_table(job, ledger="runs.jsonl", type="sequence", timezone="UTC")}',
    }.items():
        (folder / f"{name}.toml").write_text(text)
    return _wrapped_job_table(job)


@dataset
def job_that_never_works(folder, runs, outcome):
    """Write the history of a per-minute job whose every start found its work done, or itself still running."""
    job = PeriodicJob(WORST_JOB, MINUTE)
    skip = "overlap" if outcome is Outcome.SKIPPED else None
    histories.write_state_database(
        folder / "state", [job], past_runs([job], runs), outcome=outcome, skip=skip, steps=()
    )
    return _wrapped_job_table(job)


@dataset
def manifest_folder(folder, count, crashed):
    """Write manifests, of which the latest `crashed` were never closed and each left an entry in processing."""
    job = PeriodicJob(WORST_JOB, HOUR)
    history = list(past_runs([job], count))
    histories.write_manifests(folder / "runs", history[: count - crashed])
    for run in history[count - crashed :]:
        manifest = {"started_at": iso_time(run.started), "pid": DEAD_PID, "entry_id": run.id}
        (folder / f"runs/{run.id}.json").write_text(json.dumps(manifest))
    (folder / "queue.json").write_text(json.dumps({run.id: "processing" for run in history[count - crashed :]}))
    return job_table(job, manifests="runs/*.json", queue="queue.json")


@dataset
def job_with_queue(folder, name):
    """Set up a job whose lock proves it dead. The benchmark writes its queue afresh before each reset."""
    (folder / "job.lock").touch()
    return f'[jobs.{WORST_JOB}]\nqueue = "{name}"\nlock = "job.lock"\n'


@dataset
def job_with_log(folder, size):
    """Write a job with a log of `size` bytes."""
    histories.write_log(folder / "job.log", size, SEARCH_TEXT, LAST_LINE)
    job = PeriodicJob(WORST_JOB, DAY)
    histories.write_jsonl(folder / "runs.jsonl", [])
    return job_table(job, ledger="runs.jsonl", logs="job.log")


@dataset
def mixed_host(folder, scale):
    """Write 50 jobs of 1,000 runs, a crash with its queue, an audit and a crontab, all times `scale`."""
    hourly, daily = make_jobs(50 * scale, HOUR)[1::2], make_jobs(50 * scale, DAY)[2::2]
    histories.write_sqlite(folder / "runs.db", past_runs(hourly, 1000), indexed=True)
    histories.write_state_database(
        folder / "state", daily, (run for run in past_runs(daily, 1000) if run.slot < time.time() - DAY)
    )
    for number in range(100 * scale):
        entry = AuditEntry(0, time.time() - number * HOUR, "sam", "ack", WORST_JOB, "vendor outage", "1 finding closed")
        StateWriter(str(folder / "state")).record_intent(entry)
    crashed = PeriodicJob(WORST_JOB, DAY, int(time.time() - 6 * HOUR) % DAY // 60 * 60)
    *closed, last = past_runs([crashed], 1000 * scale)
    histories.write_manifests(folder / "runs", closed)
    manifest = {"started_at": iso_time(last.started), "pid": DEAD_PID, "stage": "image", "entry_id": "t-last"}
    (folder / "runs/last.json").write_text(json.dumps(manifest))
    histories.write_queue(folder / "queue.json", 1000 * scale)
    (folder / "beat").touch()
    lines = [f"{job.schedule[0]} /opt/{job.name}/run.sh >> /var/log/{job.name}.log 2>&1\n" for job in hourly + daily]
    (folder / "crontab").write_text("".join(lines))
    return "".join(
        (
            job_table(crashed, manifests="runs/*.json", queue="queue.json", command=["true"], safety="idempotent"),
            *(job_table(job, ledger="runs.db", heartbeat="beat") for job in hourly),
            *(job_table(job, command=["true"]) for job in daily),
            '[alerts]\nfailure = { command = "cat >/dev/null" }\nsilence = { command = "cat >/dev/null" }\n',
        )
    )
