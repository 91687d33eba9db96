"""Adding a format, and importing only the stores that are used."""

import json
import os
import plistlib
import re
import time

import pytest

from console.model.job import Source
from console.model.registry import UnknownNameError
from console.records.faults import BadRecords
from console.records.field_mapping import field_mapping
from console.records.files import FileListing, SourceFile, Stamp
from console.records.reader import SourceReader
from console.records.rows import PartTraits, Row
from console.records.store import RecordStore, SourceParts, StoreReader, StoreTraits
from console.records.stores import STORES, store_for
from console.records.tables.memory import MemoryTable
from console.text.words import iso
from tests.records.samples import ALL, at, read_runs, refusal, write

PLIST_STORE = """
import plistlib

from console.records.store import StoreTraits
from console.records.tables.documents import DocumentStore


class PlistStore(DocumentStore):
    traits = StoreTraits(label="PLIST")

    def parse(self, data):
        return plistlib.loads(data)
"""
REGISTER_PLIST = 'from console.records.stores import register; register("plist", "plist_store:PlistStore", "plist")'
PRINT_IMPORTS = "import sys; sys.addaudithook(lambda event, given: event == 'exec' and print(given[0].co_filename))"


def environment_that_runs(site, code):
    """Return an environment in which Python runs this code as it starts."""
    site.write("plugins/sitecustomize.py", code)
    return {**os.environ, "PYTHONPATH": str(site.folder / "plugins"), "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.mark.parametrize("ledger", ['"runs.plist"', '{ path = "runs.plist", format = "plist" }'])
def test_a_new_format_is_one_module_and_one_line(site, ledger):
    site.write("plugins/plist_store.py", PLIST_STORE)
    site.write("runs.plist", plistlib.dumps([{"started_at": iso(time.time() - 60), "status": "failed"}]).decode())
    site.configure(f"[jobs.blog]\nledger = {ledger}\n")
    done = site.run("status", "--json", env=environment_that_runs(site, REGISTER_PLIST))
    (job,) = json.loads(done.stdout)["jobs"]
    assert (job["state"], done.returncode) == ("failed", 1)


@pytest.mark.parametrize(
    ("name", "format"), [("runs.jsonl", "jsonl"), ("runs.json", "json"), ("runs.db", "sqlite"), ("runs.log", "logfmt")]
)
def test_status_imports_only_the_store_that_it_reads_and_nothing_that_writes(site, name, format):
    write(site.folder / name, [{"ts": at(0), "status": "ok"}])
    write(site.folder / f"queue-{name}", [{"id": "a", "status": "processing"}])
    site.write("beat.csv", "only its mtime is read")
    site.configure(f'[jobs.blog]\nledger = "{name}"\nqueue = "queue-{name}"\nheartbeat = "beat.csv"\n')
    output = site.run("status", env=environment_that_runs(site, PRINT_IMPORTS)).stdout
    modules = re.findall(r"/console/records/(\S+)\.py$", output, re.M)
    stores = {module.split("/")[1] for module in modules if module.startswith("stores/")} - {"__init__"}
    assert stores == {format}
    assert [each for each in modules if each.startswith("edits/") or each.endswith("/writing")] == []


def test_an_unknown_format_is_an_error(tmp_path):
    with pytest.raises(UnknownNameError, match="there is no format called xml; there are sqlite, json, jsonl"):
        store_for("xml")
    path = write(tmp_path / "runs.jsonl", [{"ts": at(0)}])
    assert "there is no format called xml" in refusal(read_runs(path, format="xml"))


def test_a_store_need_not_read_files(monkeypatch):

    records = [{"started_at": at(0), "status": "ok"}]

    class ServerReader(StoreReader):
        def __init__(self, store, source):
            self.store, self.mapping = store, field_mapping(source, store.name)

        def set_files(self, files):
            (self.server,) = files

        def version(self, refresh):
            return len(records)

        def parts(self, job, all_jobs):
            rows = [Row(record, self.server, (number,)) for number, record in enumerate(records)]
            return SourceParts([MemoryTable(rows, BadRecords(), self.mapping, self.store, PartTraits())], [])

    class ServerStore(RecordStore):
        traits = StoreTraits(label="a server", is_database=True)

        def __init__(self, name):
            self.name = name

        def list_files(self, path):
            return FileListing((SourceFile(path, path, Stamp(0, 0, 0, 0), mtime=0, mode=0),))

        def open(self, source, indexes):
            return ServerReader(self, source)

    monkeypatch.setattr(STORES, "load", lambda name: ServerStore)
    source, reader = Source("ledger", "server://jobs", format="server"), SourceReader()
    try:
        assert [run.outcome for run in reader.runs(source, "blog", ALL).items] == ["ok"]
        records.append({"started_at": at(5), "status": "failed"})
        reader.begin()
        assert [run.outcome for run in reader.runs(source, "blog", ALL).items] == ["ok", "failed"]
    finally:
        store_for.cache_clear()
