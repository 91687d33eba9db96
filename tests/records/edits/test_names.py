"""Entries and manifests whose file names are not UTF-8."""

import json
import os
import sys

import pytest

from tests.records.edits.queues import RESET, job_config, write_stuck_queue
from tests.records.samples import at

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
ODD, ODDER = os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8")


def assert_every_command_works(site):
    for command in (["status"], ["show", "job"], ["audit"], ["reset", "job", "--dry-run"], ["doctor"]):
        done = site.run(*command)
        assert (bool(done.stdout), done.stderr) == (True, "")
        assert site.json(*command)["version"] == 1


def test_such_an_entry_is_reset_alone_and_audited(site):
    write_stuck_queue(site, "q/{status}/*", {ODD: "processing", ODDER: "processing", "z": "pending"})
    assert_every_command_works(site)
    assert site.json(*RESET, "--entry", ODD)["applied"]
    assert [sorted(os.listdir(site.folder / "q" / name)) for name in ("pending", "processing")] == [[ODD, "z"], [ODDER]]
    (entry,) = site.json("audit")["entries"]
    assert entry["result"].startswith("Entry caf")
    with open(f"{entry['backup']}/moved.jsonl") as file:
        assert json.load(file)["to"] == f"{site.folder}/q/pending/{ODD}"
    assert (site.run("ack", "job").returncode, site.run(*RESET).returncode, site.run("status").returncode) == (0, 0, 0)


def test_such_a_queue_file_and_manifest_are_changed(site):
    path = write_stuck_queue(site, f"q/{ODD}.json", {"a": "open"}, "q/*.json")
    manifest = site.write(f"runs/{ODD}.json", {"status": "open", "started_at": at(-(10**6))})
    site.configure(job_config("q/*.json") + 'manifests = "runs/*.json"')
    assert site.run(*RESET).returncode == 0
    assert (json.loads(path.read_text())[0]["status"], json.loads(manifest.read_text())["status"]) == (
        "pending",
        "crashed",
    )
    assert_every_command_works(site)
