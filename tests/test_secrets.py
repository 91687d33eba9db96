"""A ping URL, a webhook URL and an API key are planted, and must come out of no command, screen or file of ours.

The jobs are careless: they print all three, and put them in their ledgers, notes and probes' errors.
"""

import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from console.backend.poller import BoardPoller
from console.cli.main import command_names
from console.schedulers.machine import NOT_RUN, CommandOutput, Machine
from console.text.words import iso
from tests.schedulers.hosts import Host
from tests.servers import CHECK, HOOK, KEY, check
from tests.support import Site, daily
from tests.tui.harness import WIDE, operating

TOKENS = (CHECK, HOOK.rpartition("/")[2], KEY[4:])
# Text that is cut short must not expose even part of one.
SECRET_FRAGMENTS = {token[start : start + 8] for token in TOKENS for start in range(len(token) - 7)}
# The real command, on a host whose schedulers are in a folder.
LAUNCHER = """
import sys
from console.schedulers.machine import NOT_RUN, CommandOutput, Machine
Machine.__init__.__defaults__ = (sys.argv.pop(1),)
Machine.__init__.__kwdefaults__["run"] = lambda *_: CommandOutput(NOT_RUN)
from console.cli.main import main
main()
"""
TOP = """
[alerts]
silence = {{ url = {{ file = "hook" }} }}
failure = {{ command = "cat >> mailed; cat careless >&2; exit 1" }}
[monitor]
url = "{url}"
api_key = {{ file = "key" }}
"""
JOBS = f"""
[jobs.wrapped]
schedule = "{daily()}"
command = "cat careless; echo note=$(cat note) > $RUNROLL_RESULT; exit 3"
safety = "idempotent"
done_when = {{ command = "cat careless >&2; exit 2" }}
env_file = "env"
ping_url = {{ env = "WHERE" }}
ping_output = true
monitor_check = "wrapped"

[jobs.watched]
schedule = "{daily()}"
ledger = "runs.jsonl"
queue = "queue.json"
logs = "careless"
heartbeat = {{ path = "beat", max_age = "1m" }}
command = ["cat", "hook", "key"]

[jobs.garbled]
ledger = ["times.jsonl", "codes.jsonl"]
"""


def assert_no_secret(text, where):
    assert not [piece for piece in SECRET_FRAGMENTS if piece in text], f"{where}:\n{text[:3000]}"


class SiteWithSecrets:
    """A site and a host whose files, jobs and crontab are full of secrets."""

    def __init__(self, site, server):
        self.site, self.server, self.used = site, server, set()
        self.secrets = " ".join((server.ping_url, server.hook_url, KEY, *TOKENS[:2]))
        site.configure(JOBS, TOP.format(url=server.url))
        site.write("hook", server.hook_url)
        site.write("key", KEY)
        site.write("env", f"WHERE={server.ping_url}\n")
        # Each is placed so that shortening the text around it would cut through it.
        site.write("careless", f"{self.secrets}\n{'.' * 180}{KEY}\n")
        site.write("note", "." * 480 + KEY)
        then = time.time() - 600
        errors = (self.secrets, "." * 1980 + KEY, "." * 180 + KEY)
        rows = [{"id": f"r{n}", "at": iso(then + n), "status": "failed", "error": e} for n, e in enumerate(errors)]
        site.write_lines("runs.jsonl", rows)
        site.write_lines("times.jsonl", [{"at": "." * 25 + KEY, "status": "ok"}])
        site.write_lines("codes.jsonl", [{"at": iso(then), "exit_code": "." * 20 + KEY}])
        site.write("queue.json", [{"id": "t-1", "status": "pending"}, {"id": "t-2", "status": server.hook_url}])
        os.utime(site.write("beat", ""), (then, then))
        server.checks = [check("wrapped", "down") | {"ping_url": server.ping_url, "uuid": CHECK}]
        self.host = Host(site.folder / "host")
        lines = (f"curl {server.ping_url}", f"curl -d done {server.hook_url}", f"/opt/report --with {KEY}")
        self.crontab = self.host.write("/etc/crontab", "".join(f"0 1 * * * root {line}\n" for line in lines))

    def run(self, *arguments):
        """Run a command, and check that it prints no secret."""
        self.used.update(arguments)
        command = [sys.executable, "-c", LAUNCHER, self.host.root, "--config", self.site.path, *arguments]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert_no_secret(done.stdout + done.stderr, arguments)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def run_all(self, *commands):
        """Run several commands, a few at a time, and check each as `run` does."""
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(lambda command: self.run(*command.split()), commands))

    def run_remotely(self, *commands):
        """Run commands on this site from another, and check that no secret is in all that `serve` sends."""
        self.used.add("serve")
        other = Site(self.site.folder / "other")
        serve = shlex.join(
            map(str, [sys.executable, "-c", LAUNCHER, self.host.root, "--config", self.site.path, "serve"])
        )
        ssh_command = json.dumps(["sh", "-c", f"{serve} | tee -a {other.write('wire', '')}"])
        other.configure("", f"ssh_command = {ssh_command}\n[hosts.web1]")
        for command in commands:
            done = other.run(*command.split())
            assert done.stdout, done.stderr
            assert_no_secret(done.stdout + done.stderr, command)
        assert_no_secret(other.read("wire"), "the wire")

    def assert_nothing_kept_or_sent(self):
        """Check that no secret is in our state folder, the mail or any request's body."""
        for path in (*(self.site.folder / "state").rglob("*"), self.site.folder / "mailed"):
            assert_no_secret(path.read_text("latin-1") if path.is_file() else "", path)
        for seen in self.server.seen:
            assert_no_secret(seen.body.decode(), seen.path)


@pytest.fixture
def planted(site, server):
    return SiteWithSecrets(site, server)


def test_no_command_shows_keeps_or_sends_a_secret(planted, site, server):
    assert "***" in planted.run("run", "wrapped").stderr
    assert planted.run("rerun", "wrapped", "--wait", "--yes", "--force", "--reason", planted.secrets).returncode == 3
    assert planted.run("rerun", "watched", "--wait", "--yes", "--force", "--reason", "again").returncode == 0
    assert planted.run("notify").returncode == 1
    assert (server.pings, len(server.hooks)) == (["start", "3"] * 2, 1)
    results = planted.run_all(
        *("", "status --json", "status --format markdown", "status --format prometheus", "notify --dry-run"),
        *("show wrapped --verify", "show watched", "show watched --json", "show garbled"),
        *("logs wrapped", "logs watched --grep 127", "rerun wrapped --dry-run --json", "reset watched", "stop wrapped"),
        *("void wrapped", "report", "report --json"),
        *("audit", "catchup --dry-run", "simulate --down 2d", "doctor", "generate wrapped --for systemd"),
        *(f"discover {planted.crontab}", "discover --json", "init --print", "drill wrapped --ping", "demo --help"),
    )
    assert all(done.stdout for done in results), [done.stderr for done in results]
    planted.run_remotely(
        "status", "show web1:watched --json", "logs web1:wrapped", "rerun web1:wrapped --dry-run", "audit"
    )
    planted.run("add", "more", str(site.folder / "runs.jsonl"), "--dry-run")
    planted.run("ack", "wrapped", "--reason", planted.secrets)
    assert planted.run("start", "wrapped", "--wait", "--yes", "--force", "--reason", planted.secrets).stdout
    assert planted.run("backfill", "wrapped", "--dry-run").stdout
    assert planted.run("mark", "wrapped", "--as", "done", "--yes", "--reason", planted.secrets).returncode == 0
    assert planted.run("pause", "wrapped", "--yes", "--reason", planted.secrets).returncode == 0
    planted.run_all("status", "show wrapped --json", "audit")
    planted.assert_nothing_kept_or_sent()
    assert planted.run("resume", "wrapped", "--yes").returncode == 0
    planted.run("drill", "wrapped", "--note", planted.secrets)
    assert planted.used >= set(command_names())
    planted.assert_nothing_kept_or_sent()


@pytest.mark.parametrize("trouble", ["echoes", "redirects", "is gone"])
def test_no_trouble_with_a_server_shows_a_secret(planted, server, trouble):
    server.always = (302, "", {"Location": server.ping_url}) if trouble == "redirects" else (400, planted.secrets)
    if trouble == "is gone":
        server.close()
    assert [done.returncode for done in planted.run_all("run wrapped", "notify")] == [3, 1]
    shown = json.loads(planted.run("show", "wrapped", "--json").stdout)
    assert [beat["ok"] for beat in shown["heartbeats"]] == [False, False]
    assert "unknown" in [finding["kind"] for finding in shown["findings"]]
    planted.assert_nothing_kept_or_sent()


def test_no_mistake_in_a_config_shows_a_secret(planted, site, server):
    url, hook = server.ping_url, server.hook_url
    for top, job in (
        (f'alerts.silence = "{hook}"\nalerts.failure.url = "{hook}"\nmonitor.api_key = "{KEY}"', f'ping_url = "{url}"'),
        (f'alerts = "{hook}"\nmonitor = "{KEY}"', f'ping_url = {{ env = "{url}" }}\ndone_when = ["..... {url}"]'),
        (f'alerts.failure.url.file = "{hook}"\nmonitor = {{ url = "{server.url}", api_key.env = "{KEY}" }}', ""),
        (f"hook = {hook}", ""),
    ):
        site.configure(f'[jobs.job]\nmonitor_check = "job"\n{job}', top)
        assert planted.run("notify").returncode


async def test_no_screen_shows_a_secret(planted, site, monkeypatch):
    monkeypatch.setattr(Machine.__init__, "__defaults__", (str(planted.host.root),))
    monkeypatch.setitem(Machine.__init__.__kwdefaults__, "run", lambda *_: CommandOutput(NOT_RUN))
    planted.run("run", "wrapped")
    planted.run("ack", "garbled", "--reason", planted.secrets)
    poller = BoardPoller(site.config, site.config())
    poller.refresh()
    async with operating(poller, WIDE) as operator:

        async def press_and_check(*keys, until=""):
            await operator.press(*keys)
            await operator.sees(until)
            assert_no_secret(operator.text, keys)

        for tab, words in zip("23456", ("watched", "PULSE", "PROBLEM", "garbled", "watched"), strict=True):
            await press_and_check(tab, until=words)
            await press_and_check("j")
        await press_and_check("1", "g")
        for _ in range(2):
            await press_and_check(until="***")
            await press_and_check("l", until="***")
            await press_and_check("escape", "r", until="safe to repeat")
            await press_and_check("escape", "enter")
            for _ in range(5):
                await press_and_check("tab")
            await press_and_check("escape", "j")
    planted.assert_nothing_kept_or_sent()
