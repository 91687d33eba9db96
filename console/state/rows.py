"""Our values as rows, and back, with the queries that readers and writers share."""

import sqlite3
from typing import Any

import msgspec

from console.model.plan import AuditEntry, Change
from console.model.records import Outcome, Process, Run, StepRecord
from console.text.sanitizing import escape_surrogates, redact

PLAIN = ("id", "key", "started", "ended", "slot", "last_slot", "exit_code", "items", "stage", "entry", "log", "host")
COLUMNS = (*PLAIN, "trigger", "actor", "skip", "outcome", "reason", "steps", "job_process", "wrapper_process")
_SELECT = "SELECT seq, " + ", ".join(f'"{column}"' for column in COLUMNS) + " FROM runs "
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_steps = msgspec.json.Decoder(tuple[StepRecord, ...]).decode
_process = msgspec.json.Decoder(Process | None).decode


def storable(text: str) -> str:
    return escape_surrogates(redact(text))


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def run_row(run: Run) -> tuple[object, ...]:
    steps = [msgspec.structs.replace(step, reason=storable(step.reason)) for step in run.steps]
    plain = (getattr(run, column) for column in COLUMNS[:-5])
    texts = (value.encode(errors="replace").decode() if isinstance(value, str) else value for value in plain)
    return (*texts, run.outcome.value, storable(run.reason), as_json(steps), as_json(run.group), as_json(run.wrapper))


def _run(row: tuple[Any, ...]) -> Run:
    id_, key, started, ended, slot, last_slot, code, items, stage, entry, log, host, trigger, actor, skip = row[1:-5]
    outcome, reason, steps, group, wrapper = row[-5:]
    duration = None if ended is None or outcome == "crashed" else ended - started  # a crash ends when it is noticed
    return Run(
        _OUTCOMES[outcome], started, ended, False, slot, id_, key,
        duration=duration, exit_code=code, reason=reason, items=items, stage=stage,
        entry=entry, log=log, host=host, origin="own", trigger=trigger, actor=actor, skip=skip, last_slot=last_slot,
        steps=_steps(steps), group=_process(group), wrapper=_process(wrapper), serial=row[0],
    )  # fmt: skip


def select_runs(connection: sqlite3.Connection, clause: str, *values: object) -> list[Run]:
    return list(map(_run, connection.execute(_SELECT + clause, values)))


def select_audit(connection: sqlite3.Connection, limit: int) -> list[AuditEntry]:
    columns = "id, at, user, action, job, reason, result, forced, changes, backup"
    rows = connection.execute(f"SELECT {columns} FROM audit ORDER BY id DESC LIMIT ?", (limit,)).fetchall()
    decode = msgspec.json.Decoder(tuple[Change, ...]).decode
    return [
        AuditEntry(id_, at, user, action, job, reason, result, bool(forced), decode(changes), backup)
        for id_, at, user, action, job, reason, result, forced, changes, backup in reversed(rows)
    ]
