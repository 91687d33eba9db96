"""The console over several hosts."""

import json
import signal
import subprocess
import threading
import time
from contextlib import closing

import psutil
import pytest

from console.backend.poller import connect_console
from console.config.load import load_config
from console.demo.fleet import build_fleet_demo
from tests.backend.sshd import Sshd, runroll_for
from tests.support import Site, ago, wait_for
from tests.tui.harness import WIDE, operating, poller_for


@pytest.fixture
def started():
    """A function that starts a poller of a site, which ends with the test."""
    pollers = []

    def start(site):
        pollers.append(poller_for(site, connect_console))
        pollers[-1].start()
        return pollers[-1]

    yield start
    for poller in pollers:
        poller.stop()
        poller.backend.close()


async def test_the_demo_is_grouped_filtered_and_acted_on(site, started):
    assert load_config(build_fleet_demo(site.folder, live=False)).hosts
    async with operating(started(site), WIDE) as operator:
        await operator.until(
            lambda: sum(host.has_answered for host in operator.app.state.board.hosts) == 4, patience=60
        )
        await operator.selects("crashed web1:blog")  # the worst job, whichever host came first
        await operator.sees("db2 is unknown: last seen 47m ago", "out of memory")
        await operator.press("?")
        await operator.sees("Other hosts, and their jobs")
        await operator.press("escape", "7")
        await operator.sees("not counted: db2", "web1:blog", "SLOTS")
        await operator.press("8")
        await operator.selects("unknown db2")
        await operator.press("o")
        await operator.sees("TAG", "staging", "db2 unknown")
        await operator.press("o", "/", *"vacuum", "enter", "enter")
        await operator.sees("job=vacuum", "1 of", "db1:vacuum")
        await operator.press("escape", "/", *"host=db1 failed", "enter")
        await operator.selects("db1:backup")
        await operator.press("l")
        await operator.sees("backup: No space left on device", "Follow")
        await operator.press("escape", "r")
        await operator.sees("db1:backup on db1", "Changes")
        await operator.press("y")
        await operator.sees("Rerun  ✓ ok")
    assert [entry["action"] for entry in Site(site.folder / "db1").json("audit")["entries"]] == ["rerun"]


async def test_a_frozen_server_is_never_green_and_holds_up_no_other(site, sshd, new_site, started):
    hosts = {name: new_site().configure('[jobs.job]\nledger = "runs.jsonl"') for name in ("cold", "warm")}
    for host in hosts.values():
        host.write_lines("runs.jsonl", [{"started_at": ago(600), "status": "ok"}])
    site.configure("", sshd.fleet_config(hosts))
    async with operating(started(site)) as operator:
        await operator.sees("All well", "cold:job", "warm:job")
        [frozen] = [server for server in sshd.servers() if str(hosts["cold"].path) in server.cmdline()]
        frozen.send_signal(signal.SIGSTOP)
        try:
            hosts["warm"].write_lines("runs.jsonl", [{"started_at": ago(60), "status": "failed"}])
            await operator.sees("1 needs attention", "failed")
            assert sshd.logins == 2  # one connection to each, however often they are asked
            await operator.sees("2 need attention", "cold is unknown: last seen", "silent for 10 s", "was ok")
        finally:
            frozen.kill()
        await operator.sees("1 needs attention", "1 ok")


async def test_a_queue_and_the_report_say_when_their_host_is_lost(site, sshd, web, started):
    web.write("queue.json", [{"id": "a", "status": "processing", "pid": 4_000_000, "note": "uses hunter2-of-web"}])
    command = f"test ! -e {web.folder}/off && {runroll_for(web.path)}"
    site.configure("", sshd.fleet_config({"web1": {"command": command}}))
    async with operating(started(site)) as operator:
        await operator.selects("web1:blog")
        await operator.press("enter")
        await operator.sees("3 Queue")
        await operator.press("3")
        await operator.sees("uses ***")
        off = web.write("off", "")
        for server in sshd.servers():
            server.kill()
        await operator.sees("3 Queue", "web1 is unknown: last seen")
        await operator.press("escape", "7")
        await operator.sees("not counted: web1")
        off.unlink()
        await operator.until(lambda: operator.app.state.board.hosts[0].has_answered, patience=60)
        await operator.sees("not counted: web1")
        await operator.press("ctrl+r")
        await operator.sees("1 failed, 0 missed", "web1:tidy")
        assert "not counted" not in operator.text


async def test_vanished_jobs_are_accepted_from_the_hosts_tab(site, sshd, web, started):
    site.configure("", sshd.fleet_config({"web1": web}))
    async with operating(started(site)) as operator:
        await operator.sees("web1:blog")
        web.configure('[jobs.tidy]\nledger = "tidy.jsonl"')
        await operator.sees("2 jobs vanished")
        await operator.press("8", "A")
        await operator.sees("Changes")
        await operator.press("y")
        await operator.sees("All well")


def test_a_busy_jump_host_is_tried_again_but_a_host_that_is_down_behind_it_is_not(site, web, tmp_path_factory):
    with closing(Sshd(tmp_path_factory.mktemp("sshd"), "MaxStartups 4")) as sshd:
        for name in ("web*", "down"):
            sshd.add_host(name, "ProxyJump bastion")
        site.configure("", sshd.fleet_config({"down": {}}))
        assert ("Connection refused" in site.json("status")["hosts"][0]["reason"], sshd.logins) == (True, 1)
        site.configure("", sshd.fleet_config({f"direct{number}": web for number in range(7)}))
        assert {host["state"] for host in site.json("status")["hosts"]} == {"ok"}
        assert "MaxStartups" in (sshd.folder / "sshd.log").read_text()


# Stands in for ssh and a server, cheaply: it sends a recorded board and then no changes, and notes each call.
REPLAY = r"""
echo '{"runroll":1,"result":{"version":"1"}}'; read -r introduction; id=1; serial=0
while read -r call; do
  id=$((id + 1)); echo "$call" >> "$0/calls"
  printf '{"runroll":1,"id":%s,"result":{"serial":1,"clock":%s,"at":1,"since":0' $id "$(cat "$0/clock")"
  [ $serial = 0 ] && cat "$0/board"; serial=1; echo '}}'
done
"""


def replaying_hosts(site, count, web):
    """Make a site watch many hosts that each say what `web` once did."""
    call = '{"runroll":1,"id":1,"method":"board"}\n'
    with web.start("serve", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print(call, file=server.stdin, flush=True)
        board = next(json.loads(line)["result"] for line in server.stdout if '"id":1' in line[:30])
    site.write("board", "," + json.dumps({key: board[key] for key in ("rest", "order", "changed")})[1:-1])
    site.write("clock", str(time.time()))
    tables = "".join(f"[hosts.host{number}]\n" for number in range(count))
    return site.configure("", f"ssh_command = {json.dumps(['sh', '-c', REPLAY, str(site.folder)])}\n{tables}")


def test_two_hundred_hosts_take_a_process_a_thread_and_a_call_each(site, web):
    us = psutil.Process()
    before = threading.active_count(), len(us.children()), us.num_fds()
    with closing(connect_console(replaying_hosts(site, 200, web).config())) as fleet:
        wait_for(lambda: all(host.has_answered for host in fleet.board().hosts), 90)
        first = fleet.board()
        wait_for(lambda: threading.active_count() <= before[0] + 200)
        assert (len(us.children()) - before[1], us.num_fds() - before[2] <= 410) == (200, True)
        site.write("calls", "")
        second = fleet.board()
        wait_for(lambda: threading.active_count() <= before[0] + 200)
    assert len(first.jobs) == 600
    assert all(earlier is later for earlier, later in zip(first.jobs, second.jobs, strict=True))
    assert [json.loads(call)["method"] for call in site.read("calls").splitlines()] == ["board"] * 200
    wait_for(lambda: (threading.active_count(), len(us.children())) <= before[:2])
