"""Wrapped runs under random kills, overlaps, resets and reruns, while the console watches.

For a longer one: SOAK_RUNS=1000 SOAK_SEED=7 pytest -s tests/test_soak.py
The seed fixes what is done. When each kill comes is left to the machine's timing.
"""

import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from console.host.processes import identify_process
from console.model.records import SUCCESSES, Outcome, TimeWindow
from console.state.reader import StateReader
from console.status.board import BoardBuilder
from tests.support import wait_for
from tests.tui.terminal import Terminal

RUNS, SEED = int(os.environ.get("SOAK_RUNS", "90")), int(os.environ.get("SOAK_SEED", "1"))

# Nothing in these scripts keeps an effect from happening twice: that is left to runroll.
# A job whose wrapper is killed is held at its work, so that the next start, reset or rerun meets it alive.
WORK = "sleep 0.05; for _ in $(seq 150); do [ -e hold-$RUNROLL_RUN_ID ] || break; sleep 0.02; done"
EFFECT = 'sh work.sh; echo "$RUNROLL_KEY $1" >> effects; sleep 0.03'
SHELL_WORKER = """
entry=$(ls queue/pending | head -n 1)
if [ -n "$entry" ]; then
    mv queue/pending/$entry queue/processing/$entry
    flock -n -E 99 $entry.busy sh work.sh
    case $? in 0) ;; 99) echo "two workers on $entry" >> wrongs ;; *) exit 1 ;; esac
    mv queue/processing/$entry queue/done/$entry || echo "$entry was taken from a live worker" >> wrongs
fi
echo "$RUNROLL_KEY end" >> effects
"""
PYTHON_WORKER = """
import fcntl, json, os, sqlite3, time

def record(**facts):
    manifest.update(facts)
    with open("manifest.tmp", "w") as file:
        json.dump(manifest, file)
    os.replace("manifest.tmp", f"runs/{manifest['run_id']}.json")

lock = open("worker.lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
queue = sqlite3.connect("queue.db", timeout=60, isolation_level=None)
manifest = {"run_id": os.environ["RUNROLL_RUN_ID"], "pid": os.getpid(), "started_at": time.time()}
for (entry,) in queue.execute("SELECT id FROM queue WHERE status = 'pending' LIMIT 1").fetchall():
    record(status="running", entry_id=entry)
    queue.execute("UPDATE queue SET status = 'processing' WHERE id = ?", [entry])
    os.system("sh work.sh")
    done = "UPDATE queue SET status = 'done', times = times + 1 WHERE id = ? AND status = 'processing'"
    if not queue.execute(done, [entry]).rowcount:
        print(entry, "was taken from a live worker", file=open("wrongs", "a"))
    time.sleep(0.02)
print(os.environ["RUNROLL_KEY"], "end", file=open("effects", "a"), flush=True)
record(status="ok", finished_at=time.time())
"""


def steps(*names, probed):
    """Return the TOML for steps that each record an effect. With `probed`, each has a probe for it."""
    probe = """, done_when = {{ command = 'grep -qsxF "$RUNROLL_KEY {}" effects' }}""" if probed else ""
    return ", ".join(f'{{ name = "{name}", command = "sh effect.sh {name}"{probe.format(name)} }}' for name in names)


JOBS = f"""
ping_url = {{ file = "url" }}
[jobs.blunt]
schedule = "oncalendar:*:*:0/3"
command = "sh effect.sh end"
[jobs.checkpoints]
schedule = "oncalendar:*:*:0/4"
type = "sequence"
steps = [{steps("one", "two", "end", probed=False)}]
[jobs.probed]
steps = [{steps("one", "two", "end", probed=True)}]
[jobs.folders]
command = "sh worker.sh"
safety = "guarded"
queue = "queue/{{status}}/*"
[jobs.table]
command = ["{sys.executable}", "-S", "worker.py"]
safety = "guarded"
queue = "queue.db"
manifests = "runs/*.json"
lock = "worker.lock"
"""
PARTS = {"checkpoints": ("one", "two", "end"), "probed": ("one", "two", "end")}


class Soak:
    """The soak's jobs, and the things that are done to them."""

    def __init__(self, site, ping_url):
        self.site, self.events, self.entries = site, [], {"folders": [], "table": []}
        scripts = {"work.sh": WORK, "effect.sh": EFFECT, "worker.sh": SHELL_WORKER, "worker.py": PYTHON_WORKER}
        for name, text in scripts.items():
            site.write(name, text)
        for folder in ("runs", "queue/pending", "queue/processing", "queue/done"):
            (site.folder / folder).mkdir(parents=True)
        site.write("url", ping_url)
        site.write("effects", "")
        self.sql("CREATE TABLE queue (id TEXT PRIMARY KEY, status TEXT, times INTEGER)")
        self.config = site.configure(JOBS).config()
        self.holds = {job.name: [] for job in self.config.jobs}
        self.finished = threading.Event()

    def sql(self, statement, *values):
        """Run SQL on the queue in another process, since the watching thread would drop our locks by closing it."""
        script = "import sqlite3, sys; db = sqlite3.connect('queue.db', timeout=60, isolation_level=None)\n"
        script += "for row in db.execute(sys.argv[1], sys.argv[2:]): print(*row)"
        command = [sys.executable, "-S", "-c", script, statement, *values]
        return subprocess.check_output(command, cwd=self.site.folder, text=True).splitlines()

    def runs(self, job):
        """Return the job's runs from our database."""
        history = StateReader(job.state_dir).history(job, TimeWindow(0))
        assert history.reading.report.readable, history.reading.report.problems
        return history.reading.items

    def add_queue_entry(self, job):
        """Add a pending entry, if the job has a queue."""
        if job.name in self.entries:
            self.entries[job.name].append(entry := f"e{len(self.entries[job.name])}")
            if job.name == "folders":
                self.site.write(f"queue/pending/{entry}", "")
            else:
                self.sql("INSERT INTO queue VALUES (?, 'pending', 0)", entry)

    def start(self, action, job, *options):
        """Start one of our commands on a job, in the background."""
        self.events.append(action)
        return self.site.start(action, job.name, *options, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def kill_at_random(self, job, starter, rng):
        """Kill the job, its wrapper or both, but only if a process's start time shows it to be the one on record."""
        target, pause = rng.choice(["job", "wrapper", "wrapper", "both", "term", "early"]), rng.uniform(0, 0.12)
        open_runs = []
        while target != "early" and starter.poll() is None and not open_runs:
            open_runs = [
                run for run in self.runs(job)[-3:] if not run.ended and identify_process(run.group.pid) == run.group
            ]
            time.sleep(0.01)
        time.sleep(pause * (4 if target == "early" else 1))
        if target == "early" and starter.poll() is None:
            starter.kill()
            self.events.append("kills")
        for run in [run for run in self.runs(job)[-3:] if open_runs and not run.ended]:
            if target == "wrapper":
                self.holds[job.name].append(self.site.write(f"hold-{run.id}", ""))
            with suppress(ProcessLookupError):
                if target != "job" and identify_process(run.wrapper.pid) == run.wrapper:
                    os.kill(run.wrapper.pid, signal.SIGTERM if target == "term" else signal.SIGKILL)
                    self.events.append("kills")
                if target in ("job", "both") and identify_process(run.group.pid) == run.group:
                    os.killpg(run.group.pid, signal.SIGKILL)
                    self.events.append("kills")

    def disturb(self, job):
        """Start the job again and again, with random overlaps, kills, resets and reruns."""
        rng, starts = random.Random(f"{SEED} {job.name}"), 0
        while starts < RUNS / len(self.config.jobs):
            self.add_queue_entry(job)
            started = [self.start("run", job) for _ in range(rng.choice([1, 1, 1, 2]))]
            starts += len(started)
            if rng.random() < 0.6:
                self.kill_at_random(job, started[0], rng)
            if rng.random() < 0.4:
                started.append(self.start("run", job))
                starts += 1
            if rng.random() < 0.4:
                started.append(self.start("reset", job, "--yes"))
            if rng.random() < 0.5:
                started.append(self.start("rerun", job, "--yes", "--wait"))
                if rng.random() < 0.3:
                    self.kill_at_random(job, started[-1], rng)
            output = "".join(process.communicate()[0] for process in started)
            while self.holds[job.name]:
                self.holds[job.name].pop().unlink(missing_ok=True)
            assert not re.search("Traceback|is locked|damaged|could not be", output), output

    def assert_effects_landed(self, name, run):
        """Check that each of a run's steps has had its effect."""
        effects = self.site.read("effects").splitlines()
        assert all(f"{run.key} {part}" in effects for part in PARTS.get(name, ["end"])), run

    def watch(self, terminal):
        """Check, until the soak ends, that the console stays up and that no job is green without cause."""
        builder = BoardBuilder(self.config)
        while not self.finished.wait(0.1):
            assert all(terminal.read(0) for _ in range(20)), terminal.words()[-2000:]
            for report in builder.refresh().jobs:
                assert report.state != "duplicate", report.findings
                assert all(each.message != "could not be judged" for each in report.findings), report.findings
                if report.state in ("ok", "late"):
                    self.events.append("green boards")
                    assert report.last_run.outcome in SUCCESSES, report.runs[-3:]
                    self.assert_effects_landed(report.job.name, report.last_run)

    def drain(self, job):
        """Reset whatever is left in processing, and then work off the rest of the queue."""
        wait_for(lambda: not any(run.liveness == "alive" for run in self.site.report(job.name).runs))
        self.site.run("reset", job.name, "--yes", "--force", "--reason", "the soak is over")
        worker = {"folders": ["sh", "worker.sh"], "table": job.command}[job.name]
        for number in range(sum(entry.status == "pending" for entry in self.site.report(job.name).entries)):
            names = dict.fromkeys(["RUNROLL_KEY", "RUNROLL_RUN_ID"], f"drain-{job.name}-{number}")
            subprocess.run(worker, cwd=self.site.folder, env=os.environ | names, check=True)


@pytest.mark.timeout(180 + 2 * RUNS)
@pytest.mark.skipif(sys.platform != "linux", reason="its jobs use flock(1)")
def test_no_unforced_repeat_no_lost_entry_and_no_false_green(site, server):
    soak = Soak(site, server.ping_url)
    with Terminal("-m", "console", "--config", str(site.path)) as terminal, ThreadPoolExecutor(6) as pool:
        terminal.sees("checkpoints")
        watching = pool.submit(soak.watch, terminal)
        try:
            list(pool.map(soak.disturb, soak.config.jobs))
        finally:
            soak.finished.set()
        watching.result()
        terminal.press("q")
        assert terminal.exit_code() == 0
    for name in soak.entries:
        soak.drain(soak.config.job(name))

    runs = {run.id: (job.name, run) for job in soak.config.jobs for run in soak.runs(job)}
    outcomes = Counter(run.outcome.value for _, run in runs.values())
    print(f"\nseed {SEED}: {dict(Counter(soak.events))} {dict(outcomes)}")
    assert outcomes[Outcome.OK] and "kills" in soak.events

    # A guarded worker may be run again under its key; its effect is the entry, which is counted below.
    effects = Counter(line for line in site.read("effects").splitlines() if not line.startswith(tuple(soak.entries)))
    assert ([line for line, times in effects.items() if times > 1], site.read("wrongs")) == ([], "")
    assert sorted(soak.sql("SELECT * FROM queue")) == sorted(f"{entry} done 1" for entry in soak.entries["table"])
    assert sorted(os.listdir(site.folder / "queue/done")) == sorted(soak.entries["folders"])
    pinged = {seen.query["rid"][0] for seen in server.seen if seen.path.endswith("/0")}
    for name, run in runs.values():
        if run.outcome in SUCCESSES or run.id in pinged:
            soak.assert_effects_landed(name, run)
    assert pinged <= set(runs)
    with closing(sqlite3.connect(site.folder / "state/runroll.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
