"""The real files that the jobs keep: records of their runs, and queues."""

import json
import os
import sqlite3
import time
from contextlib import closing

from tests.simulation.dialects import as_cell, as_json
from tests.simulation.machine import REAL_TIMES_BEGIN


def iso(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


class Disk:
    """A folder whose files are stamped by the fake clock."""

    def __init__(self, folder, machine):
        self.folder, self.machine = folder, machine

    def write(self, name, text, mode="w"):
        with open(self.folder / name, mode, encoding="utf-8") as file:
            file.write(text)
        self.stamp(name)

    def sql(self, name, statement, values=()):
        with closing(sqlite3.connect(self.folder / name, isolation_level=None)) as database:
            rows = database.execute(statement, values).fetchall()
        self.stamp(name)
        return rows

    def stamp(self, name):
        self.machine.now += 0.001
        os.utime(self.folder / name, (self.machine.wall, self.machine.wall))

    def was_written_by_runroll(self, name):
        return os.stat(f"{self.folder}/{name}").st_mtime > REAL_TIMES_BEGIN


class Record:
    """Where a job records its runs. `write` returns the place that now shows the run, if any does."""

    shows_starts = True

    def __init__(self, disk, job, dialect):
        self.disk, self.job, self.dialect = disk, job, dialect

    def rotate(self):
        """Move old records aside as logrotate does, and return whether there was anything to move."""
        return False

    def has_open_manifest(self):
        return False


class Rows(Record):
    """A file of JSON lines, with one row as a run starts and one as it ends."""

    def __init__(self, disk, job, dialect):
        super().__init__(disk, job, dialect)
        self.name, self.rotations = f"{job.name}.jsonl", 0
        disk.write(self.name, "")

    def settings(self):
        return {"ledger": self.name}

    def write(self, facts, is_update):
        if is_update and facts["status"] == "running":
            return None
        rows = self.dialect.with_a_neighbour(self.rows_for(facts), facts)
        self.disk.write(self.name, "".join(as_json(row) + "\n" for row in rows), "a")
        return f"{self.name}#{self.rotations}"

    def rows_for(self, facts):
        return [self.dialect.record(facts)]

    def rotate(self):
        folder = self.disk.folder
        if not (folder / self.name).exists():
            return False
        for age in range(self.rotations, 0, -1):
            if (folder / f"{self.name}.{age}").exists():
                os.rename(folder / f"{self.name}.{age}", folder / f"{self.name}.{age + 1}")
        os.rename(folder / self.name, folder / f"{self.name}.1")
        self.disk.write(self.name, "")
        self.rotations += 1
        return True

    def lose(self, dice):
        """Empty or remove the file that is being written. Return the places that are gone, and what happened."""
        if dice.random() < 0.3:
            (self.disk.folder / self.name).unlink(missing_ok=True)
            return {f"{self.name}#{self.rotations}"}, f"{self.name} is removed"
        self.disk.write(self.name, "")
        return {f"{self.name}#{self.rotations}"}, f"{self.name} is emptied"


class EndRows(Rows):
    """A file of JSON lines, with a row only as a run ends, so that a crash leaves nothing."""

    shows_starts = False

    def write(self, facts, is_update):
        return None if facts["status"] == "running" else super().write(facts, is_update)

    def rows_for(self, facts):
        return self.dialect.end_rows(facts)


class Table(Record):
    """A SQLite table, with a row for each run that is changed as it ends."""

    def __init__(self, disk, job, dialect):
        super().__init__(disk, job, dialect)
        self.name = f"{job.name}.db"
        facts = ["run_id", "status", "started_at", "finished_at"]
        self.columns = dialect.columns(facts + ["pid"] * job.records_pid + ["scheduled_for"] * job.records_slot)
        disk.sql(self.name, f"CREATE TABLE runs ({', '.join(map(as_json, self.columns))})")

    def settings(self):
        return {"ledger": self.name}

    def write(self, facts, is_update):
        record = self.dialect.record(facts)
        values = [as_cell(record.get(each)) for each in self.columns]
        marks = ", ".join("?" * len(self.columns))
        if not is_update:
            self.disk.sql(self.name, f"INSERT INTO runs VALUES ({marks})", values)
            return self.name
        if facts["status"] != "running":
            names = list(map(as_json, self.columns))
            update = f"UPDATE runs SET ({', '.join(names)}) = ({marks}) WHERE {names[0]} = ? RETURNING 1"
            return self.name if self.disk.sql(self.name, update, [*values, facts["run_id"]]) else None
        return None

    def lose(self, dice):
        self.disk.sql(self.name, "DELETE FROM runs")
        return {self.name}, f"{self.name} is emptied"


class Manifests(Record):
    """A JSON file for each run, which names its stage and its entry."""

    def __init__(self, disk, job, dialect):
        super().__init__(disk, job, dialect)
        self.name = f"{job.name}-runs"
        (disk.folder / self.name).mkdir()

    def settings(self):
        return {"manifests": f"{self.name}/*.json"}

    def write(self, facts, is_update):
        name = f"{self.name}/{facts['run_id']}.json"
        self.disk.write(name, as_json(self.dialect.record(facts)))
        return name

    def lose(self, dice):
        paths = sorted((self.disk.folder / self.name).iterdir())
        lost = paths if dice.random() < 0.5 else paths[-1:]
        for path in lost:
            path.unlink()
        names = [f"{self.name}/{path.name}" for path in lost]
        return set(names), f"manifests are removed: {', '.join(names)}"

    def has_open_manifest(self):
        running = as_json(self.dialect.words["running"])
        return any(running in path.read_text("utf-8") for path in (self.disk.folder / self.name).iterdir())


RECORDS = {"start and end rows": Rows, "end rows": EndRows, "table": Table, "manifests": Manifests}


class Queue:
    """A queue. `entries` is what its files held when they were last read or written."""

    def __init__(self, disk, dice):
        self.disk = disk
        self.waiting = dice.choice(("pending", "new"))
        self.records_time, self.records_pid = dice.random() < 0.4, dice.random() < 0.25
        self.entries = {}
        self.create()
        self.produce()
        self.produce()

    def produce(self):
        self.put({"id": f"e{len(self.entries) + 1}", "status": self.waiting})

    def status(self, entry):
        return self.entries[entry]["status"]

    def claim(self, pid, preferred):
        """Take an entry. Another is added, so that the queue always shows its word for waiting."""
        waiting = [entry for entry in self.entries if self.status(entry) == self.waiting]
        entry = preferred if preferred in waiting else waiting[0]
        row = {"id": entry, "status": "processing"}
        if self.records_time:
            row["claimed_at"] = iso(self.disk.machine.wall)
        if self.records_pid:
            row["pid"] = pid
        self.put(row)
        if len(waiting) < 3:
            self.produce()
        return entry

    def finish(self, entry):
        self.put(self.entries[entry] | {"status": "done"})

    def put(self, row):
        before = self.entries.get(row["id"])
        self.entries[row["id"]] = row
        self.save(row, before)

    def read_again(self):
        """Return the old and new status of each entry that runroll has changed, added or removed."""
        if not any(map(self.disk.was_written_by_runroll, self.names)):
            return {}
        rows = self.load()
        for name in self.names:
            self.disk.stamp(name)
        assert len({row["id"] for row in rows}) == len(rows), f"an entry is in the queue twice: {rows}"
        old = {entry: self.status(entry) for entry in self.entries}
        new = {row["id"]: row["status"] for row in rows}
        self.entries |= {row["id"]: row for row in rows}
        return {entry: (old.get(entry), new.get(entry)) for entry in old | new if old.get(entry) != new.get(entry)}


class JsonQueue(Queue):
    setting = "queue.json"
    names = (setting,)

    def create(self):
        pass

    def save(self, row, before):
        self.disk.write(self.setting, json.dumps(list(self.entries.values())))

    def load(self):
        return json.loads((self.disk.folder / self.setting).read_text())


class TableQueue(Queue):
    setting = "queue.db"
    names = (setting,)

    def create(self):
        self.columns = ["id", "status"] + ["claimed_at"] * self.records_time + ["pid"] * self.records_pid
        self.disk.sql(self.setting, f"CREATE TABLE queue (id TEXT PRIMARY KEY, {', '.join(self.columns[1:])})")

    def save(self, row, before):
        marks = ", ".join("?" * len(self.columns))
        self.disk.sql(self.setting, f"REPLACE INTO queue VALUES ({marks})", [row.get(each) for each in self.columns])

    def load(self):
        return [dict(zip(self.columns, row, strict=True)) for row in self.disk.sql(self.setting, "SELECT * FROM queue")]


class FolderQueue(Queue):
    setting = "queue/{status}/*"

    def create(self):
        self.records_time = self.records_pid = False
        self.names = [f"queue/{status}" for status in (self.waiting, "processing", "done", "failed")]
        for name in self.names:
            (self.disk.folder / name).mkdir(parents=True)

    def save(self, row, before):
        name = f"queue/{row['status']}/{row['id']}"
        if before:
            os.rename(self.disk.folder / f"queue/{before['status']}/{row['id']}", self.disk.folder / name)
        else:
            self.disk.write(name, "")
        for name in self.names:
            self.disk.stamp(name)

    def load(self):
        return [{"id": path.name, "status": path.parent.name} for path in sorted(self.disk.folder.glob("queue/*/*"))]


QUEUES = (JsonQueue, JsonQueue, TableQueue, FolderQueue)
