"""`formats/N.db` holds the values below, as format N wrote them. Those files never change; a new format adds one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from console.model.notes import Ack, EntryReset, Mute, Ping, ScheduleSeen, Wrapped
from console.model.plan import AuditEntry, Change
from console.model.records import Outcome, Process, Run, StepRecord
from console.state.database import FORMAT
from console.state.reader import StateReader
from console.state.writer import StateWriter

SLOT = 1780300800.0
BASE_RUN = Run(
    Outcome.RUNNING, SLOT + 1, slot=SLOT, key="blog:2026-06-01", origin="own", host="web1", trigger="schedule"
)
DRAFT = StepRecord("draft", Outcome.OK, SLOT + 1, SLOT + 2, 0)
RUNS = [
    replace(BASE_RUN, id="skip", outcome=Outcome.SKIPPED, slot=SLOT - 7200, last_slot=SLOT - 3600, skip="superseded"),
    replace(
        BASE_RUN,
        id="crash",
        outcome=Outcome.CRASHED,
        ended=SLOT + 60,
        stage="publish",
        entry="t-142",
        reason="process 4412 is gone; reset by zoë",
        steps=(DRAFT, StepRecord("publish", Outcome.CRASHED, SLOT + 2)),
        group=Process(4412, 90210, "boot/1"),
        wrapper=Process(4411, 90200, "boot/1"),
    ),
    replace(
        BASE_RUN,
        id="rerun",
        outcome=Outcome.OK,
        started=SLOT + 61,
        ended=SLOT + 63.5,
        duration=2.5,
        exit_code=0,
        items=3,
        log="/var/lib/runroll/logs/blog/rerun.log",
        trigger="rerun",
        actor="zoë",
    ),
    replace(BASE_RUN, id="open", started=SLOT + 90),
]
NOTES = [
    Wrapped("blog", SLOT),
    ScheduleSeen("blog", SLOT, "@hourly | UTC"),
    EntryReset("blog", SLOT + 60, "t-142"),
    Ping("blog", SLOT + 64, "rerun", "success delivered", True),
    Ack("blog", SLOT + 70, "failed:crash", "known"),
    Mute("blog", SLOT + 70, SLOT + 7200, "known"),
]
CHANGE = Change("entry", "t-142", "processing", "pending", "/srv/blog/intake.json")
AUDIT = AuditEntry(1, SLOT + 60, "zoë", "reset", "blog", "why", "Done.", True, (CHANGE,), "/var/lib/runroll/backups/1")


def write_sample_values(writer):
    writer.save_runs("blog", *RUNS)
    writer.add_notes(*NOTES)
    writer.record_intent(AUDIT)


def with_serials(runs):
    return [replace(run, serial=serial) for serial, run in enumerate(runs, 1)]


def schema_of(folder):
    with closing(sqlite3.connect(folder / "runroll.db")) as connection:
        names = connection.execute("SELECT type, name FROM sqlite_master ORDER BY name").fetchall()
        return {name: connection.execute(f"PRAGMA {kind}_info({name})").fetchall() for kind, name in names}


@pytest.fixture(params=range(1, FORMAT + 1))
def old_state_dir(request, tmp_path):
    (tmp_path / "kept").mkdir()
    shutil.copyfile(Path(__file__).parent / f"formats/{request.param}.db", tmp_path / "kept/runroll.db")
    return tmp_path / "kept"


def test_a_database_of_each_format_is_read_whole(old_state_dir):
    reader = StateReader(str(old_state_dir))
    assert (reader.runs("blog", key=BASE_RUN.key), reader.audit(9)) == (with_serials(RUNS), [AUDIT])
    assert [reader.notes("blog", type(note)) for note in NOTES] == [[note] for note in NOTES]


def test_after_a_write_a_database_of_each_format_has_the_schema_of_a_new_one(old_state_dir, tmp_path):
    write_sample_values(StateWriter(str(tmp_path / "new")))
    StateWriter(str(old_state_dir)).save_runs("blog", later := replace(BASE_RUN, id="later"))
    assert schema_of(old_state_dir) == schema_of(tmp_path / "new")
    assert StateReader(str(old_state_dir)).runs("blog", key=BASE_RUN.key) == with_serials([*RUNS, later])
