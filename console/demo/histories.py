"""What happened to each sample job. Each function in HISTORY_WRITERS writes the past of one or two of them."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from importlib.resources import files
from typing import NamedTuple

from console.demo.writer import DemoWriter
from console.host.processes import identify_process
from console.model.notes import Ping
from console.model.records import BLOCKED_SKIP, RETRY_TRIGGER, Outcome, Process, Run
from console.text.words import format_duration, iso

BLOG_TITLES = (
    "Reading a flame graph",
    "Backups you have restored",
    "What a load average means",
    "Naming things in SQL",
    "Five uses for a FIFO",
    "Clocks that go backwards",
    "Small retries, big storms",
    "Why cron has no PATH",
    "Locks that outlive you",
    "A tour of /proc",
    "Writing a good alert",
)
BLOG_LOG = (
    *(f"INFO source: fetched reference {number} of 6" for number in range(1, 5)),
    "WARN source: reference 5 was slow; trying again",
    *(f"INFO source: fetched reference {number} of 6" for number in (5, 6)),
    "INFO source: saved to sources.md",
    *(f"INFO draft: wrote the {part}" for part in ("outline", "opening", "examples", "summary")),
    "INFO draft: 1,240 words",
    "INFO image: rendering the hero image at 4096x2304",
)
_idle_processes: list[subprocess.Popen[bytes]] = []  # each reads a pipe of ours, so it ends when we do


class _LedgerRow(NamedTuple):
    """A row of the SQLite ledger that two unwrapped jobs share."""

    job_name: str
    started_at: str
    finished_at: str
    status: str
    items: int


def _ended_process() -> Process:
    """Return the identity of a real process that has ended."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        return identify_process(process.pid)


def _idle_process() -> Process:
    """Start a process that does nothing for as long as we run, and return its identity."""
    process = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    _idle_processes.append(process)
    return identify_process(process.pid)


def write_blog(demo: DemoWriter) -> None:
    """Write `blog`, whose last run was killed in its third stage and left its topic in processing."""
    *earlier, last = demo.latest_slots("blog", 8)
    statuses = ["published"] * 7 + ["processing"] + ["pending"] * 3
    topics = [
        {"topic_id": f"t-{number}", "title": title, "status": status}
        for number, (title, status) in enumerate(zip(BLOG_TITLES, statuses, strict=True), start=135)
    ]
    demo.write_file("blog/intake.json", json.dumps(topics, indent=2))
    demo.write_file("blog/blog.py", files("console.demo.scripts").joinpath("blog.py").read_text())
    runs = [_published_post(demo, slot, topic) for slot, topic in zip(earlier, topics, strict=False)]
    crashed = _crashed_post(demo, last, topics[len(earlier)])
    demo.save_runs("blog", [*runs, crashed])


def _published_post(demo: DemoWriter, slot: int, topic: dict[str, str]) -> Run:
    """Write the files of a blog run that finished, and return the run."""
    output = [*_blog_output(topic), "INFO publish: live"]
    run = demo.make_run("blog", slot, demo.roughly(380), output, entry=topic["topic_id"], items=1)
    _write_manifest(demo, run, _ended_process(), status="completed", stage="publish", finished_at=iso(run.ended or 0))
    _write_drafts(demo, topic, "sources.md", "draft.md", "hero.svg")
    demo.write_file(f"blog/site/{demo.slot_date('blog', slot)}.html", f"<h1>{topic['title']}</h1>\n")
    return run


def _crashed_post(demo: DemoWriter, slot: int, topic: dict[str, str]) -> Run:
    """Write the files of a blog run that ran out of memory, and return the run, which is still open."""
    process = _ended_process()
    run = demo.make_run(
        "blog",
        slot,
        duration=241,
        output=[*_blog_output(topic), "WARN image: memory at 97%", "ERROR image: out of memory, killed"],
        stage="image",
        entry=topic["topic_id"],
        outcome=Outcome.RUNNING,
        ended=None,
        exit_code=None,
        group=process,
        wrapper=process,
    )
    _write_manifest(demo, run, process, status="running", stage="image")
    _write_drafts(demo, topic, "sources.md", "draft.md")
    return run


def _blog_output(topic: dict[str, str]) -> list[str]:
    """Return the lines that every blog run prints, up to the start of its `image` stage."""
    return [f"INFO source: claimed {topic['topic_id']}, {topic['title']}", *BLOG_LOG]


def _write_manifest(demo: DemoWriter, run: Run, process: Process, **progress: str) -> None:
    manifest = {"run_id": run.id, "started_at": iso(run.time), "topic_id": run.entry, "pid": process.pid, **progress}
    demo.write_file(f"blog/runs/{run.id}/manifest.json", json.dumps(manifest, indent=2))


def _write_drafts(demo: DemoWriter, topic: dict[str, str], *names: str) -> None:
    for name in names:
        demo.write_file(f"blog/drafts/{topic['topic_id']}/{name}", topic["title"] + "\n")


def write_daily_notes(demo: DemoWriter) -> None:
    """Write `daily-notes`, whose last run committed its post and then failed to push it."""
    *earlier, last = demo.latest_slots("daily-notes", 9)
    date = demo.slot_date("daily-notes", last)
    previous_date = demo.slot_date("daily-notes", earlier[-1])
    demo.write_file(f"notes/work/posts/{previous_date}.md", f"# Notes for {previous_date}\n")
    demo.write_file("notes/work/log.txt", f"{previous_date} written\n")
    if shutil.which("git"):  # without it, the rerun's plan says that git is missing
        _make_notes_repository(demo, date, previous_date)
    runs = demo.successes("daily-notes", earlier, 6, "1 post committed", "pushed to origin")
    failed = demo.make_run(
        "daily-notes",
        last,
        duration=31,
        output=[f"[main] Notes for {date}", "pushing to origin", "fatal: the remote end hung up unexpectedly"],
        outcome=Outcome.FAILED,
        exit_code=128,
        stage="push",
        reason="step push exited 128",
    )
    demo.save_runs("daily-notes", [*runs, failed])


def _make_notes_repository(demo: DemoWriter, date: str, previous_date: str) -> None:
    """Make a git repository in which the previous day's post is pushed, and the latest is only committed."""
    job = demo.config.job("daily-notes")
    write, commit, push = (step.command for step in job.steps)
    script = (
        "git init -q --bare -b main ../remote.git && git init -q -b main && git remote add origin ../remote.git"
        " && git config user.name daily-notes && git config user.email daily-notes@localhost"
        f" && git add -A && git commit -m 'Notes for {previous_date}' && {push} && {write} && {commit}"
    )
    environment = dict(job.env) | {"RUNROLL_DATE": date}
    subprocess.run(script, shell=True, cwd=job.cwd, env=environment, check=True, capture_output=True)


def write_shared_ledger(demo: DemoWriter) -> None:
    """Write `billing-export` and `thumbnails`, which runroll does not wrap, and which share one SQLite ledger."""
    rows = _billing_export_rows(demo) + _thumbnails_rows(demo)
    rows.sort(key=lambda row: row.started_at)
    with closing(sqlite3.connect(demo.folder / "ops.db")) as database, database:
        database.execute("CREATE TABLE job_runs (job_name, started_at, finished_at, status, items)")
        database.executemany("INSERT INTO job_runs VALUES (?, ?, ?, ?, ?)", rows)


def _billing_export_rows(demo: DemoWriter) -> list[_LedgerRow]:
    """Write the log and the exports of a job that missed a week of slots, up to a few days ago, and return its rows."""
    name = "billing-export"
    slots = demo.latest_slots(name, 21)
    del slots[-10:-3]
    rows = []
    log = ""
    for slot in slots:
        started, duration, items = slot + 2, demo.roughly(2100), demo.roughly(900)
        rows.append(_LedgerRow(name, iso(started), iso(started + duration), "success", items))
        log += demo.log_text(name, started, duration, ["INFO starting", f"INFO {items} invoices exported"])
        demo.write_file(f"exports/{demo.slot_date(name, slot)}.csv", "invoice,amount\n")
    demo.write_file(f"logs/{name}.log", log)
    return rows


def _thumbnails_rows(demo: DemoWriter) -> list[_LedgerRow]:
    """Write the log of a job that failed twice and recovered, and return its rows."""
    name = "thumbnails"
    slots = demo.latest_slots(name, 170)
    failed_slots = slots[-15:-13]
    rows = []
    log = ""
    for slot in slots:
        started = slot + 2
        if slot in failed_slots:
            duration, items = 30, 0
            status, last_line = "failed", "ERROR the image store timed out"
        else:
            duration, items = demo.roughly(48), demo.roughly(900)
            status, last_line = "success", f"INFO {items} images resized"
        rows.append(_LedgerRow(name, iso(started), iso(started + duration), status, items))
        log += demo.log_text(name, started, duration, ["INFO starting", last_line])
    demo.write_file(f"logs/{name}.log", log)
    return rows


def write_cert_renew(demo: DemoWriter) -> None:
    """Write `cert-renew`, which is well, and keeps JSON lines and a heartbeat file."""
    slots = demo.latest_slots("cert-renew", 12)
    rows = [{"started_at": iso(slot + 3), "duration_s": demo.roughly(9), "status": "ok"} for slot in slots]
    demo.write_file("cert-renew.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    demo.write_file("cert-renew.beat", modified=slots[-1] + 12)


def write_log_rotate(demo: DemoWriter) -> None:
    """Write `log-rotate`, which keeps a CSV file, and whose last slot failed and then succeeded."""
    *earlier, last = demo.latest_slots("log-rotate", 24)
    lines = ["start,end,exit_code,error"]
    lines += [f"{iso(slot + 1)},{iso(slot + demo.roughly(20))},0," for slot in earlier]
    lines.append(f"{iso(last + 1)},{iso(last + 3)},1,disk busy")
    lines.append(f"{iso(last + 121)},{iso(last + 140)},0,")
    demo.write_file("log-rotate.csv", "\n".join(lines) + "\n")


def write_mail_relay(demo: DemoWriter) -> None:
    """Write `mail-relay`, whose heartbeat stopped just before the outage."""
    first_missed_slot = demo.latest_slots("briefing", 1)[0]
    demo.write_file("mail-relay.beat", modified=first_missed_slot - 14 * 60)


def _outage_end(demo: DemoWriter) -> float:
    """Return when the host came back, after being off for the latest slots of four jobs."""
    return demo.latest_slots("crm-sync", 1)[0] + 47 * 60


def write_briefing(demo: DemoWriter) -> None:
    """Write `briefing`, which skipped its last slot because the host came back from the outage too late for it."""
    *earlier, last = demo.latest_slots("briefing", 9)
    started = _outage_end(demo)
    skipped = demo.make_run(
        "briefing",
        last,
        duration=0,
        started=started,
        outcome=Outcome.SKIPPED,
        skip="late",
        reason=f"{format_duration(started - last)} late, past its max_lateness of 1h",
        exit_code=None,
    )
    runs = demo.successes("briefing", earlier, 14, "briefing sent")
    demo.save_runs("briefing", [*runs, skipped])


def write_crm_sync(demo: DemoWriter) -> None:
    """Write `crm-sync`, which caught up after the outage, and which pings a monitor."""
    *earlier, last = demo.latest_slots("crm-sync", 40)
    runs = demo.successes("crm-sync", earlier, 75, "contacts synced", items=200)
    started = _outage_end(demo) + 5
    runs.append(
        demo.make_run("crm-sync", last, 96, ["contacts synced"], started=started, trigger="catch_up", items=212)
    )
    demo.save_runs("crm-sync", runs)
    pings = [Ping("crm-sync", run.ended or 0, run.id or "", "success delivered", True) for run in runs]
    demo.state.add_notes(*pings)


def write_db_backup(demo: DemoWriter) -> None:
    """Write `db-backup`, which missed one slot in the outage, and waits for `catchup`."""
    slots = demo.latest_slots("db-backup", 9)[:-1]
    demo.save_runs("db-backup", demo.successes("db-backup", slots, 610, "dumping", "dump verified"))
    for slot in slots:
        demo.write_file(f"backups/{demo.slot_date('db-backup', slot)}.sql", "dump\n")


def write_usage_rollup(demo: DemoWriter) -> None:
    """Write `usage-rollup`, which missed two slots in the outage, and waits for `catchup`."""
    slots = demo.latest_slots("usage-rollup", 100)[:-2]
    demo.save_runs("usage-rollup", demo.successes("usage-rollup", slots, 33, "rolled up"))


def write_cache_warm(demo: DemoWriter) -> None:
    """Write `cache-warm`, whose last run found its work already done."""
    *earlier, last = demo.latest_slots("cache-warm", 9)
    index = f"cache/{demo.slot_date('cache-warm', last)}.idx"
    demo.write_file(index)
    already_done = demo.make_run("cache-warm", last, 0, outcome=Outcome.ALREADY_DONE, reason=f"{index} is there")
    runs = demo.successes("cache-warm", earlier, 52, "cache warm")
    demo.save_runs("cache-warm", [*runs, already_done])


def write_live_runs(demo: DemoWriter) -> None:
    """Write `warehouse`, whose run is going well, and `search-index`, whose run is long past its limit."""
    _write_live_job(demo, "warehouse", usual=5400, last_line="loading table 7 of 12")
    _write_live_job(demo, "search-index", usual=420, last_line="waiting for shard 3")


def _write_live_job(demo: DemoWriter, name: str, usual: float, last_line: str) -> None:
    """Write the history of a job whose runs take about `usual` seconds.

    In a live demo its latest run is still going, and its log ends with `last_line`. Otherwise that run has finished.
    """
    *earlier, last = demo.latest_slots(name, 22)
    runs = demo.successes(name, earlier, usual, "starting", "finished")
    if demo.live:
        latest = demo.make_run(
            name,
            last,
            duration=300,
            output=["starting", last_line],
            outcome=Outcome.RUNNING,
            ended=None,
            exit_code=None,
            group=_idle_process(),
        )
    else:
        latest = demo.make_run(name, last, duration=300, output=["starting", "finished"])
    demo.save_runs(name, [*runs, latest])


def write_orders_chain(demo: DemoWriter) -> None:
    """Write `orders-pull`, whose last slot failed on each of three tries, and the two jobs that this blocked."""
    *earlier, last = demo.latest_slots("orders-pull", 9)
    runs = demo.successes("orders-pull", earlier, 140, "orders pulled", items=1800)
    wrapper = _ended_process()
    for number, delay in enumerate((1, 43, 115), start=1):
        failed = demo.make_run(
            "orders-pull",
            last,
            duration=12,
            output=["INFO connecting to the shop", "ERROR the shop answered 503 Service Unavailable"],
            started=last + delay,
            outcome=Outcome.FAILED,
            exit_code=1,
            reason=f"the command exited 1; try {number} of 3",
            trigger="schedule" if number == 1 else RETRY_TRIGGER,
            wrapper=wrapper,
        )
        runs.append(failed)
    demo.save_runs("orders-pull", runs)
    for name, output in (("orders-clean", "orders cleaned"), ("orders-load", "orders loaded")):
        *earlier, last = demo.latest_slots(name, 9)
        blocked = demo.make_run(
            name, last, 0, outcome=Outcome.SKIPPED, skip=BLOCKED_SKIP, reason="orders-pull failed", exit_code=None
        )
        demo.save_runs(name, [*demo.successes(name, earlier, 65, output), blocked])


# They draw on one sequence of random numbers, so their order decides the runs' ids and lengths.
HISTORY_WRITERS = (
    write_blog,
    write_daily_notes,
    write_shared_ledger,
    write_cert_renew,
    write_log_rotate,
    write_mail_relay,
    write_briefing,
    write_crm_sync,
    write_db_backup,
    write_usage_rollup,
    write_cache_warm,
    write_live_runs,
    write_orders_chain,
)
