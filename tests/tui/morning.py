"""The files of a fixed morning, with one of most things that a board can show."""

import json
import os
import time

from console.model.plan import AuditEntry, Change
from console.state.writer import StateWriter
from tests.support import Site, utc

MINUTE, HOUR, DAY = 60, 3600, 86400
MIDNIGHT = 2146435200  # Thursday 7 January 2038, UTC: later than any file or process that a test makes
NOW = MIDNIGHT + 7 * HOUR + 42 * MINUTE
CRASHED_AT = MIDNIGHT - 16 * HOUR
DEAD_PID = 4411441  # higher than any that a kernel gives out

# A step waits for as long as there is a file called hold-NAME.
STEP = """
[[jobs.blog.steps]]
name = "{name}"
command = "while test -e hold-{name}; do sleep 0.02; done; touch t-142/{name}"
safety = "atomic"
done_when = {{ file = "{{entry}}/{name}" }}
"""


def run_record(slot, seconds, **changes):
    """Return a ledger's record of a run that began on time and went well, but for `changes`."""
    record = {"id": f"r{slot // HOUR % 1000}", "started_at": utc(slot), "ended_at": utc(slot + seconds), "status": "ok"}
    return {key: value for key, value in (record | changes).items() if value is not None}


def good_runs(last, every, count, usual):
    """Return records of runs that went well, oldest first, each taking about `usual` seconds."""
    slots = [last - every * back for back in reversed(range(count))]
    return [run_record(slot, usual * (8 + number * 7 % 5) // 10) for number, slot in enumerate(slots)]


class Morning(Site):
    """A site to which each method adds one job, and its files. `add_all` makes the whole morning."""

    def __init__(self, folder):
        super().__init__(folder)
        self.tables = {}
        self.top = ""
        self.save_config()

    def save_config(self):
        self.configure("\n".join(self.tables.values()), self.top)

    def add(self, name, settings):
        self.tables[name] = f'[jobs.{name}]\nuser = "ops"\n{settings}\n'
        self.save_config()
        return self

    def remove(self, name):
        del self.tables[name]
        self.save_config()

    def write_at(self, name, content, at):
        """Write a file that was last changed at this time."""
        os.utime(self.write(name, content), (at, at))

    def write_log(self, name, *lines):
        """Write a log from pairs of a time and some words."""
        stamped = "".join(f"{time.strftime('%H:%M:%S', time.gmtime(at))} {words}\n" for at, words in lines)
        self.write_at(name, stamped, lines[-1][0])

    def add_with_ledger(self, name, schedule, records, settings=""):
        self.write_lines(f"{name}.jsonl", records)
        return self.add(name, f'schedule = "{schedule}"\nledger = "{name}.jsonl"\ncommand = "true"\n{settings}')

    def add_blog(self, settings="", entries=("t-142",)):
        """Add a pipeline that died in its third step, and left these entries in processing."""
        for days_ago in (14, 12, 9, 7, 5, 2):
            record = run_record(CRASHED_AT - days_ago * DAY, 400 + days_ago * 10)
            self.write_at(f"runs/{record['id']}.json", record, CRASHED_AT - days_ago * DAY + 600)
        crash = run_record(CRASHED_AT, 0, ended_at=None, status="running", stage="image", entry="t-142", pid=DEAD_PID)
        self.write_at(f"runs/{crash['id']}.json", crash, CRASHED_AT + 240)
        claimed = [{"id": entry, "status": "processing", "claimed_at": utc(CRASHED_AT)} for entry in entries]
        queue = [{"id": "t-141", "status": "published"}, *claimed, {"id": "t-143", "status": "pending"}]
        self.write_at("intake.json", queue, CRASHED_AT)
        self.write_at("t-142/source", "done", CRASHED_AT + 60)
        self.write_at("t-142/draft", "done", CRASHED_AT + 180)
        self.write_at("blog.beat", "", CRASHED_AT)
        self.write_log("blog.log", (CRASHED_AT + 238, "requesting hero image"), (CRASHED_AT + 242, "Killed"))
        sources = 'manifests = "runs/*.json"\nqueue = "intake.json"\nlogs = "blog.log"\n'
        heartbeat = 'heartbeat = { path = "blog.beat", max_age = "2d" }\n'
        steps = "".join(STEP.format(name=name) for name in ("source", "draft", "image", "publish"))
        return self.add("blog", f'schedule = "0 8 * * 1,3,5"\n{sources}{heartbeat}{settings}\n{steps}')

    def add_failed_export(self):
        slot = MIDNIGHT + 2 * HOUR
        failure = run_record(slot, 1451, status="failed", exit_code=1, error="disk full")
        self.write_log("export.log", (slot + 1450, "writing invoices.csv"), (slot + 1451, "ERROR No space left"))
        records = [*good_runs(slot - DAY, DAY, 9, 1500), failure]
        return self.add_with_ledger("billing-export", "0 2 * * *", records, 'logs = "export.log"')

    def add_missed_backup(self):
        return self.add_with_ledger("db-backup", "0 3 * * *", good_runs(MIDNIGHT - 21 * HOUR, DAY, 9, 600))

    def add_silent_poller(self):
        self.write_at("poller.beat", "", NOW - 6 * HOUR)
        return self.add("mail-poller", 'heartbeat = { path = "poller.beat", max_age = "2h" }')

    def add_running_warehouse(self):
        slot = NOW - 12 * MINUTE
        live = run_record(slot, 0, ended_at=None, status="running", pid=self.spawn(["sleep", "600"]).pid)
        return self.add_with_ledger("warehouse", "30 7 * * *", [*good_runs(slot - DAY, DAY, 7, 1200), live])

    def add_late_sync(self):
        """Add a job that ran late, and has the one fault that the doctor finds."""
        records = [*good_runs(MIDNIGHT, 6 * HOUR, 8, 90), run_record(NOW - 55 * MINUTE, 120)]
        return self.add_with_ledger("crm-sync", "0 */6 * * *", records, 'requires_env = ["API_KEY"]')

    def add_healthy(self, name="cache-warm", missed=()):
        """Add an hourly job that is well now, though it may have missed some slots."""
        gaps = [utc(slot) for slot in missed]
        records = [run for run in good_runs(MIDNIGHT + 7 * HOUR, HOUR, 30, 20) if run["started_at"] not in gaps]
        return self.add_with_ledger(name, "0 * * * *", records)

    def write_audit(self):
        state = StateWriter(str(self.folder / "state"))
        state.record_intent(
            AuditEntry(0, NOW - 3 * DAY, "dana", "rerun", "db-backup", "checked by hand", "started", True)
        )
        change = Change("entry", "t-140", "processing", "pending", str(self.folder / "intake.json"))
        number = state.record_intent(AuditEntry(0, NOW - DAY, "sam", "reset", "blog", "", "started", changes=(change,)))
        state.record_result(number, "1 entry is pending", "/var/b/2")

    def add_all(self):
        self.add_blog().add_failed_export().add_missed_backup().add_silent_poller()
        self.add_running_warehouse().add_late_sync()
        self.add_healthy(missed=(MIDNIGHT + 3 * HOUR, MIDNIGHT + 4 * HOUR))
        self.write_audit()
        return self

    def entry_status(self, name):
        return next(entry["status"] for entry in json.loads(self.read("intake.json")) if entry["id"] == name)
