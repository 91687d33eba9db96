"""What happened to each sample job."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from importlib.resources import files

from console.demo.scene import Scene
from console.host.processes import identify_process
from console.model.notes import Ping
from console.model.records import Outcome, Process
from console.text.words import format_duration, iso

TOPICS = (
    *("Reading a flame graph", "Backups you have restored", "What a load average means", "Naming things in SQL"),
    *("Five uses for a FIFO", "Clocks that go backwards", "Small retries, big storms", "Why cron has no PATH"),
    *("Locks that outlive you", "A tour of /proc", "Writing a good alert"),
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
IDLING: list[subprocess.Popen[bytes]] = []  # each reads a pipe of ours, so it ends when we do


def _ended_process() -> Process:
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        return identify_process(process.pid)


def blog(scene: Scene) -> None:
    *earlier, last = scene.slots("blog", 8)
    statuses = ["published"] * 7 + ["processing"] + ["pending"] * 3
    topics = [{"topic_id": f"t-{135 + n}", "title": title, "status": statuses[n]} for n, title in enumerate(TOPICS)]
    scene.write("blog/intake.json", json.dumps(topics, indent=2))
    scene.write("blog/blog.py", files("console.demo.scripts").joinpath("blog.py").read_text())
    runs = []
    for slot, topic in zip([*earlier, last], topics, strict=False):
        entry, dead = topic["topic_id"], _ended_process()
        lines = [f"INFO source: claimed {entry}, {topic['title']}", *BLOG_LOG]
        manifest = {"started_at": iso(slot + 1), "topic_id": entry, "pid": dead.pid}
        if slot == last:
            lines += ["WARN image: memory at 97%", "ERROR image: out of memory, killed"]
            run = scene.run(
                "blog",
                slot,
                241,
                *lines,
                stage="image",
                entry=entry,
                outcome=Outcome.RUNNING,
                ended=None,
                exit_code=None,
                group=dead,
                wrapper=dead,
            )
            manifest |= {"status": "running", "stage": "image"}
        else:
            run = scene.run("blog", slot, scene.about(380), *lines, "INFO publish: live", entry=entry, items=1)
            manifest |= {"status": "completed", "stage": "publish", "finished_at": iso(run.ended or 0)}
            scene.write(f"blog/site/{scene.date('blog', slot)}.html", f"<h1>{topic['title']}</h1>\n")
        scene.write(f"blog/runs/{run.id}/manifest.json", json.dumps({"run_id": run.id, **manifest}, indent=2))
        for name in ("sources.md", "draft.md", *(["hero.svg"] if slot != last else [])):
            scene.write(f"blog/drafts/{entry}/{name}", topic["title"] + "\n")
        runs.append(run)
    scene.keep("blog", runs)


def daily_notes(scene: Scene) -> None:
    *earlier, last = scene.slots("daily-notes", 9)
    date, before = scene.date("daily-notes", last), scene.date("daily-notes", earlier[-1])
    scene.write(f"notes/work/posts/{before}.md", f"# Notes for {before}\n")
    scene.write("notes/work/log.txt", f"{before} written\n")
    if shutil.which("git"):  # without it, the rerun's plan says that git is missing
        job = scene.config.job("daily-notes")
        write, commit, push = (step.command for step in job.steps)
        script = (
            "git init -q --bare -b main ../remote.git && git init -q -b main && git remote add origin ../remote.git"
            " && git config user.name daily-notes && git config user.email daily-notes@localhost"
            f" && git add -A && git commit -m 'Notes for {before}' && {push} && {write} && {commit}"
        )
        environment = dict(job.env) | {"RUNROLL_DATE": date}
        subprocess.run(script, shell=True, cwd=job.cwd, env=environment, check=True, capture_output=True)
    runs = [scene.run("daily-notes", slot, scene.about(6), "1 post committed", "pushed to origin") for slot in earlier]
    lines = (f"[main] Notes for {date}", "pushing to origin", "fatal: the remote end hung up unexpectedly")
    failed = scene.run(
        "daily-notes",
        last,
        31,
        *lines,
        outcome=Outcome.FAILED,
        exit_code=128,
        stage="push",
        reason="step push exited 128",
    )
    scene.keep("daily-notes", [*runs, failed])


def shared_ledger(scene: Scene) -> None:
    """Two jobs that runroll does not wrap, and which keep one SQLite ledger between them."""
    rows = []
    for name, count, usual, noun in (
        ("billing-export", 21, 2100, "invoices exported"),
        ("thumbnails", 170, 48, "images resized"),
    ):
        slots, log = scene.slots(name, count), ""
        for slot in slots:
            if name == "billing-export" and slot == slots[-4]:
                continue
            if name == "thumbnails" and slot in slots[-15:-13]:
                rows.append((name, iso(slot + 2), iso(slot + 32), "failed", 0))
                log += scene.stamped(name, slot + 2, 30, ["INFO starting", "ERROR the image store timed out"])
                continue
            took, items = scene.about(usual), int(scene.about(900))
            rows.append((name, iso(slot + 2), iso(slot + 2 + took), "success", items))
            log += scene.stamped(name, slot + 2, took, ["INFO starting", f"INFO {items} {noun}"])
            if name == "billing-export":
                scene.write(f"exports/{scene.date(name, slot)}.csv", "invoice,amount\n")
        scene.write(f"logs/{name}.log", log)
    with closing(sqlite3.connect(scene.folder / "ops.db")) as db, db:
        db.execute("CREATE TABLE job_runs (job_name, started_at, finished_at, status, items)")
        db.executemany("INSERT INTO job_runs VALUES (?, ?, ?, ?, ?)", sorted(rows, key=lambda row: row[1]))


def plain_files(scene: Scene) -> None:
    slots = scene.slots("cert-renew", 12)
    rows = [{"started_at": iso(slot + 3), "duration_s": scene.about(9), "status": "ok"} for slot in slots]
    scene.write("cert-renew.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    scene.write("cert-renew.beat", at=slots[-1] + 12)
    *earlier, last = scene.slots("log-rotate", 24)
    lines = [f"{iso(slot + 1)},{iso(slot + scene.about(20))},0," for slot in earlier]
    lines += [f"{iso(last + 1)},{iso(last + 3)},1,disk busy", f"{iso(last + 121)},{iso(last + 140)},0,"]
    scene.write("log-rotate.csv", "\n".join(["start,end,exit_code,error", *lines, ""]))
    scene.write("mail-relay.beat", at=scene.slots("briefing", 1)[0] - 14 * 60)


def outage(scene: Scene) -> None:
    """The host was off. Two jobs have been started since; the other two wait for `catchup`."""
    back = scene.slots("crm-sync", 1)[0] + 47 * 60
    *earlier, last = scene.slots("briefing", 9)
    why = f"{format_duration(back - last)} late, past its max_lateness of 1h"
    skip = scene.run("briefing", last, 0, began=back, outcome=Outcome.SKIPPED, skip="late", reason=why, exit_code=None)
    scene.keep("briefing", [*(scene.run("briefing", slot, scene.about(14), "briefing sent") for slot in earlier), skip])
    *earlier, last = scene.slots("crm-sync", 40)
    runs = [scene.run("crm-sync", slot, scene.about(75), "contacts synced", items=200) for slot in earlier]
    late = scene.run("crm-sync", last, 96, "contacts synced", began=back + 5, trigger="catch_up", items=212)
    scene.keep("crm-sync", [*runs, late])
    scene.store.add_notes(
        *(Ping("crm-sync", run.ended or 0, run.id or "", "success delivered", True) for run in [*runs, late])
    )
    slots = scene.slots("db-backup", 9)[:-1]
    scene.keep(
        "db-backup", [scene.run("db-backup", slot, scene.about(610), "dumping", "dump verified") for slot in slots]
    )
    for slot in slots:
        scene.write(f"backups/{scene.date('db-backup', slot)}.sql", "dump\n")
    slots = scene.slots("usage-rollup", 100)[:-2]
    scene.keep("usage-rollup", [scene.run("usage-rollup", slot, scene.about(33), "rolled up") for slot in slots])


def already_done(scene: Scene) -> None:
    *earlier, last = scene.slots("cache-warm", 9)
    index = f"cache/{scene.date('cache-warm', last)}.idx"
    scene.write(index)
    found = scene.run("cache-warm", last, 0, outcome=Outcome.ALREADY_DONE, reason=f"{index} is there")
    scene.keep(
        "cache-warm", [*(scene.run("cache-warm", slot, scene.about(52), "cache warm") for slot in earlier), found]
    )


def live_runs(scene: Scene) -> None:
    """One run that is going well, and one that is long past its limit."""
    for name, usual, doing in (
        ("warehouse", 5400, "loading table 7 of 12"),
        ("search-index", 420, "waiting for shard 3"),
    ):
        *earlier, last = scene.slots(name, 22)
        runs = [scene.run(name, slot, scene.about(usual), "starting", "finished") for slot in earlier]
        if not scene.live:
            scene.keep(name, [*runs, scene.run(name, last, 300, "starting", "finished")])
            continue
        IDLING.append(
            subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
        )
        worker = identify_process(IDLING[-1].pid)
        going = scene.run(
            name, last, 300, "starting", doing, outcome=Outcome.RUNNING, ended=None, exit_code=None, group=worker
        )
        scene.keep(name, [*runs, going])
