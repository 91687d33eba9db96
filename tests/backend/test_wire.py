"""What crosses the link: how much of it, what a server refuses, and what a client makes of a strange host."""

import json
import re
import subprocess
import sys
import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.backend.fleet.backend import FleetBackend
from console.backend.protocol import Backend
from console.backend.serve.host import ServedHost
from console.backend.wire.methods import METHODS, types_of
from console.logs.log import FileLog
from console.logs.masked import read_masked
from tests.support import ago, utc

BACKEND_METHODS = [name for name in vars(Backend) if not name.startswith("_")]


def test_the_table_has_every_method_of_a_backend():
    assert sorted(METHODS) == sorted(BACKEND_METHODS)


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if method.is_served])
def test_each_served_method_can_be_encoded_and_routed(name):
    types = types_of(getattr(ServedHost, name, None) or getattr(Backend, name))
    for parameter, kind in types.items():
        if parameter != "progress":
            assert set(re.findall(r"CustomType\(cls=<class '(.*?)'", repr(msgspec.inspect.type_info(kind)))) <= {
                "object"
            }
    is_routed_by_job = next(iter(types)) == "name"
    assert is_routed_by_job or METHODS[name].merge or METHODS[name].stays_here or name in vars(FleetBackend)


class RawClient:
    """Speaks to `runroll serve` line by line."""

    def __init__(self, site, *options):
        self.process = site.start(*options, "serve", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.last_line = b""

    def call(self, method, **arguments):
        call = {"runroll": 1, "id": 1, "method": method, "arguments": arguments}
        self.process.stdin.write(json.dumps(call).encode() + b"\n")
        self.process.stdin.flush()
        self.last_line = next(line for line in self.process.stdout if b'"id":1' in line[:30])
        return json.loads(self.last_line)

    def refusal(self, method, **arguments):
        return self.call(method, **arguments)["failure"]["message"]


def test_a_first_board_is_brief_and_a_refresh_sends_only_what_changed(site):
    now = time.time()
    runs = [{"started_at": utc(now - 60 - back * 3600), "status": "ok"} for back in range(100, -1, -1)]
    for number in range(50):
        site.write_lines(f"{number}.jsonl", runs)
    site.configure("".join(f'[jobs.job-{n}]\nledger = "{n}.jsonl"\nschedule = "every 1h"\n' for n in range(50)))
    client = RawClient(site)
    serial = client.call("board")["result"]["serial"]
    assert len(client.last_line) < 2.5 * len(site.run("status", "--json").stdout)
    serial = client.call("board", known=serial)["result"]["serial"]
    assert len(client.last_line) < 200
    site.write_lines("7.jsonl", [*runs, {"started_at": ago(1), "status": "ok"}])
    assert list(client.call("board", known=serial)["result"]["changed"]) == ["job-7"]
    assert len(client.call("board", known=serial)["result"]["changed"]) == 50  # that client has missed an update


def test_a_client_can_read_no_other_file_and_reach_nothing_else(web):
    private = str(web.write("private", "nobody's business\n"))
    client, config = RawClient(web), web.read("config.toml")
    for source in ({"path": private}, {"path": private, "run_id": "../../private"}, {"path": None}):
        opening = {"name": "blog", "source": source, "measured": True, "live": False, "lines": None}
        assert "not one of blog's logs" in client.refusal("log_open", **opening)
    forged = {"time": 5.0, "id": "x", "log": private}
    assert "no longer on the board" in client.refusal("log_locate", name="blog", run=forged, live=False)
    assert "no longer on the board" in client.refusal("log_excerpt", name="blog", run=forged, limit=5)
    assert client.call("log_source_of_run", name="blog", run_id="../../../private").get("result") is None
    unserved = [name for name, method in METHODS.items() if not method.is_served]
    for method in (*unserved, "add", "config", "method", "_read", "__init__", "log_"):
        assert "does not serve" in client.refusal(method)
    assert "upgrade it" in client.refusal("plan", request={"action": "ack", "job": "blog", "newer_option": True})
    assert "upgrade it" in client.refusal("board", config=private)
    assert web.read("config.toml") == config


def test_only_a_plan_that_the_server_made_is_performed_and_only_once(web):
    client = RawClient(web)
    digest = web.json("ack", "blog", "--for", "1h", "--dry-run")["digest"]
    assert "nothing was changed" in client.refusal("perform", digest=digest)
    assert client.call("plan", request={"action": "ack", "job": "blog", "mute_for": 3600})["result"]["digest"] == digest
    assert client.call("perform", digest=digest)["result"]["applied"]
    assert "nothing was changed" in client.refusal("perform", digest=digest)
    assert len(web.json("audit")["entries"]) == 1


def test_a_read_only_server_runs_no_command(site):
    site.configure('[jobs.job]\ncommand = "true"\ndone_when = { command = "touch probed" }')
    client = RawClient(site, "--readonly")
    plan = client.call("plan", request={"action": "rerun", "job": "job"})["result"]
    assert (plan["status"], "read-only" in client.refusal("perform", digest=plan["digest"])) == ("blocked", True)
    assert ("read-only" in client.refusal("verify", name="job"), (site.folder / "probed").exists()) == (True, False)


def test_no_secret_leaves_its_host_at_any_offset(web):
    web.write_lines("blog.jsonl", [{"started_at": ago(60), "status": "failed", "error": "bad hunter2-of-web"}])
    client = RawClient(web)
    for method, arguments in (("board", {}), ("job", {"name": "blog"}), ("doctor", {})):
        assert "result" in client.call(method, **arguments)
        assert b"hunter2" not in client.last_line
    [source] = client.call("log_sources", name="blog", runs=None)["result"]
    state = client.call("log_open", name="blog", source=source, measured=True, live=False, lines=None)["result"]
    pieces = [client.call("log_read", handle=state["handle"], offset=at, size=3) for at in range(0, state["end"], 3)]
    data = b"".join(msgspec.convert(piece["result"][0], bytes) for piece in pieces)
    assert (len(data), b"hunter" in data, b" using ***\r" in data) == (state["end"], False, True)


@given(
    st.lists(st.sampled_from([b"token=a", b"token=abcdefgh", b" ", b"\n", b"\xff", b"\x1b[31m", b"\r", b"x"])),
    st.data(),
)
def test_masking_keeps_every_offset(tmp_path_factory, pieces, data):
    path = tmp_path_factory.getbasetemp() / "masked.log"
    path.write_bytes(b"".join(pieces))
    with FileLog(str(path)) as log:
        whole, cut = read_masked(log, 0, log.end), data.draw(st.integers(0, log.end))
        assert (len(whole), whole.count(b"\n"), b"abcdefgh" in whole) == (log.end, pieces.count(b"\n"), False)
        assert read_masked(log, 0, cut) + read_masked(log, cut, log.end) == whole


STRANGE_HOST = """
import json, sys, time
def say(**fields): print(json.dumps({"runroll": 1, **fields}, separators=(",", ":")), flush=True)
say(result={"version": "9.0\\x1b[2J"})
for call in map(json.loads, sys.stdin):
    jobs = json.loads(sys.argv[1])
    rest = {"at": 0, "since": 0, "host": "x", "timezone": "UTC", "added_later": 1}
    say(id=call["id"], result={"serial": 1, "clock": time.time(), "at": 1, "since": 0, "rest": rest, "order": list(jobs), "changed": jobs})
"""


def test_what_a_host_sends_is_only_data_and_what_is_not_understood_is_not_green(site):
    def job(state="ok", reason="", profile={}, **fields):  # noqa: B006
        return {"job": {"name": "other:job", **profile}, "state": state, "reason": reason, **fields}

    jobs = {
        "newer": job("splendid", "so they say"),
        "zone": job(profile={"timezone": "../../etc/passwd"}),
        "schedule": job(profile={"schedule": ["whenever"]}),
        "db1:loud": job(reason="\x1b]0;title\x07" + "x" * 50_000, next_slot=1e300, added_later=True),
    }
    command = [sys.executable, "-c", STRANGE_HOST, json.dumps(jobs)]
    site.configure("", f"ssh_command = {json.dumps(command)}\n[hosts.web1]")
    states = {job["name"]: job["state"] for job in site.json("status")["jobs"]}
    assert states == {
        "web1:newer": "unknown",
        "web1:zone": "unknown",
        "web1:schedule": "unknown",
        "web1:db1_loud": "ok",
    }
    text = site.run("status")
    assert (text.returncode, "\x1b" in text.stdout, "splendid: so they say" in text.stdout) == (1, False, True)
    assert len(text.stdout) < 20_000
