"""What every store in the registry must do. A format that is registered without a sample here fails."""

import json
import os
import re
from typing import NamedTuple

import pytest
import tomlkit
import yaml
from msgspec.structs import replace

from console.model.errors import RunrollError
from console.model.job import Job, Phrases, Source
from console.model.records import Phase
from console.records import edits
from console.records.edits.update import UpdateRequest
from console.records.files import stand_in_file, stat_file
from console.records.formats import named_format
from console.records.reader import SourceReader
from console.records.stores import FORMAT_BY_SUFFIX, STORES, store_for
from tests.databases import DIALECTS, new_database, source_in
from tests.records.samples import ALL, T0, at, outcomes, refusal, statuses, write

RUNS = [{"id": "r1", "started_at": at(0), "status": "ok"}, {"id": "r2", "started_at": at(5), "status": "failed"}]
QUEUE = {"a": "processing", "b": "done", "c": "processing", "d": "pending"}


def write_lines(path, records):
    path.write_text("".join("|".join(record.values()) + "\n" for record in records))
    return {"pattern": "^" + r"\|".join(f"(?P<{key}>[^|]+)" for key in records[0]) + "$"}


def write_files(path, records):
    folder = path.parent.parent
    for old in folder.glob("*/*.json"):
        old.unlink()
    for record in records:
        fields = {key: value for key, value in record.items() if key != "status"}
        (folder / record["status"]).mkdir(exist_ok=True)
        (folder / record["status"] / f"{record['id']}.json").write_text(json.dumps(fields))
    return {}


def write_yaml(path, records):
    path.write_text(yaml.dump(records, sort_keys=False))
    return {}


def write_toml(path, records):
    path.write_text(tomlkit.dumps({"records": records}))
    return {}


def write_text(path, records):
    path.write_text("".join(f"{record['started_at']} the run {record['status']}\n" for record in records))
    return {"phrases": Phrases(ok=("run ok",), failed=("run failed",))}


def write_by_suffix(path, records):
    write(path, records)
    return {}


class Sample(NamedTuple):
    """How to make a source in one format."""

    path: str
    is_writable: bool
    write: object = write_by_suffix  # replaces the records at a path, and returns any settings that they need
    holds_queues: bool = True


SAMPLES = {
    "sqlite": Sample("records.db", is_writable=True),
    "json": Sample("records.json", is_writable=True),
    "jsonl": Sample("records.jsonl", is_writable=True),
    "yaml": Sample("records.yaml", is_writable=True, write=write_yaml),
    "toml": Sample("records.toml", is_writable=False, write=write_toml),
    "csv": Sample("records.csv", is_writable=False),
    "logfmt": Sample("records.log", is_writable=False),
    "lines": Sample("records.txt", is_writable=False, write=write_lines),
    "text": Sample("records.txt", is_writable=False, write=write_text, holds_queues=False),
    "database": Sample("", is_writable=True),  # `SampleTable` makes one in each kind of server
    "files": Sample("{status}/{id}.json", is_writable=True, write=write_files),
}


class SampleSource:
    """A folder with one source in it, in the format under test."""

    is_all_or_nothing = False

    def __init__(self, format, tmp_path):
        assert format in SAMPLES, f"add a sample of the format {format} to SAMPLES"
        self.format, self.store, self.sample = format, store_for(format), SAMPLES[format]
        self.folder, self.backups = tmp_path / "source", tmp_path / "state" / "backups"
        self.folder.mkdir()
        self.path = self.folder / self.sample.path

    def write(self, role, records):
        return Source(role, str(self.path), format=self.format, **self.sample.write(self.path, records))

    def write_queue(self, status_by_id):
        if not self.sample.holds_queues:
            pytest.skip("only a ledger can have this format")
        return self.write("queue", [{"id": id, "status": status} for id, status in status_by_id.items()])

    def request_to_requeue(self, source, changed):
        """Plan to make each entry that is in processing wait again."""
        edit = edits.EntryEdit(source, "pending")
        targets = [edit.target(entry) for entry in read_queue(source).items if entry.phase is Phase.RUNNING]
        workspace = edits.EditWorkspace(Job("blog", state_dir=str(self.backups.parent)), str(self.backups))
        return UpdateRequest(edit, targets, workspace, changed.extend)

    def remove(self):
        """Take the source away, and return what a reading must then say."""
        os.rename(self.folder, self.folder.with_name("elsewhere"))
        return "does not exist"

    def file_at(self, location, source):
        return stat_file(location.path, source.path)

    def contents(self):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def read_queue(source):
    return SourceReader().entries(source, "blog")


class SampleTable(SampleSource):
    """A table in a server, where a reset changes all of its rows or none."""

    is_all_or_nothing = True

    def __init__(self, database, tmp_path):
        super().__init__("database", tmp_path)
        self.database = database

    def write(self, role, records):
        self.database.sql(
            f"CREATE TABLE IF NOT EXISTS records ({' varchar(40), '.join(records[0])} varchar(40), PRIMARY KEY (id))"
        )
        self.database.sql("DELETE FROM records")
        self.database.insert("records", records)
        return source_in(self.database, role, "records")

    def remove(self):
        self.database.sql("DROP TABLE records")
        return "has no table records"

    def file_at(self, location, source):
        return stand_in_file(location.path)

    def contents(self):
        return self.database.sql("SELECT * FROM records ORDER BY id")


@pytest.fixture(params=[*(name for name in STORES if name != "database"), *DIALECTS])
def sample(request, tmp_path):
    if request.param in DIALECTS:
        with new_database(request.param) as database:
            yield SampleTable(database, tmp_path)
    else:
        yield SampleSource(request.param, tmp_path)


def test_a_store_knows_its_name_and_is_chosen_by_its_suffixes(sample):
    assert (sample.store.name, bool(sample.store.traits.label)) == (sample.format, True)
    for suffix in (suffix for suffix, format in FORMAT_BY_SUFFIX.items() if format == sample.format):
        assert named_format(Source("ledger", f"/runs.{suffix}")) == sample.format


def test_runs_are_read_in_order_of_time_and_reading_leaves_no_trace(sample):
    source = sample.write("ledger", RUNS)
    before = sample.contents()
    reading = SourceReader().runs(source, "blog", ALL)
    assert outcomes(reading) == [(0, "ok"), (5, "failed")]
    assert (reading.report.format, reading.report.records) == (sample.format, 2)
    assert sample.contents() == before


def test_a_time_with_no_zone_is_in_the_stores_zone_or_else_the_jobs(sample):
    source = sample.write("ledger", [{"id": "r1", "started_at": "2027-01-04T08:00:00", "status": "ok"}])
    (run,) = SourceReader().runs(replace(source, job_timezone="Etc/GMT-2"), "blog", ALL).items
    assert run.time == {"UTC": T0, None: T0 - 2 * 3600}[sample.store.traits.default_zone]


def test_a_refresh_reuses_an_unchanged_reading_and_sees_a_change(sample):
    source, reader = sample.write("ledger", RUNS[:1]), SourceReader()
    first = reader.runs(source, "blog", ALL)
    reader.begin()
    assert reader.runs(source, "blog", ALL) is first
    sample.write("ledger", RUNS)
    reader.begin()
    assert outcomes(reader.runs(source, "blog", ALL)) == [(0, "ok"), (5, "failed")]


def test_a_source_that_is_gone_is_unreadable_and_not_empty(sample):
    source = sample.write("ledger", RUNS)
    assert sample.remove() in refusal(SourceReader().runs(source, "blog", ALL))


def test_each_entry_has_a_location_of_its_own_that_the_store_can_describe(sample):
    source = sample.write_queue(QUEUE)
    queue = read_queue(source)
    assert dict(statuses(queue)) == QUEUE
    locations = [entry.location for entry in queue.items]
    places = {sample.store.describe(sample.file_at(each, source), each.address) for each in locations}
    assert (len(places), {each.format for each in locations}) == (len(QUEUE), {sample.format})


def test_an_update_changes_its_targets_after_a_backup_or_else_says_why_it_cannot(sample):
    source, changed = sample.write_queue(QUEUE), []
    request, before = sample.request_to_requeue(source, changed), sample.contents()
    why = sample.store.why_read_only(source, request.targets[0].location)
    assert (why is None, sample.contents()) == (sample.sample.is_writable, before)
    if why:
        with pytest.raises(RunrollError, match=re.escape(why)):
            sample.store.update(request)
        assert (changed, sample.contents()) == ([], before)
        return
    assert len(sample.store.update(request)) == 1  # one write for both entries
    assert dict(statuses(read_queue(source))) == QUEUE | {"a": "pending", "c": "pending"}
    assert sorted(changed) == [target.identity for target in request.targets]
    assert any(b"processing" in path.read_bytes() for path in sample.backups.rglob("*") if path.is_file())


def test_an_update_leaves_an_entry_that_finished_after_it_was_planned(sample):
    source, changed = sample.write_queue(QUEUE), []
    request = sample.request_to_requeue(source, changed)
    sample.write_queue(QUEUE | {"a": "done"})
    expected = QUEUE | {"a": "done"}
    if sample.sample.is_writable and not sample.is_all_or_nothing:
        sample.store.update(request)
        expected["c"] = "pending"
    else:
        with pytest.raises(RunrollError):
            sample.store.update(request)
    assert dict(statuses(read_queue(source))) == expected
    assert [id for id, *_ in changed] == [id for id in "ac" if expected[id] == "pending"]


def test_a_format_with_no_sample_fails(tmp_path):
    with pytest.raises(AssertionError, match="add a sample of the format xml"):
        SampleSource("xml", tmp_path)
