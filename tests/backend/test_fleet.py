"""Several hosts on one board, through the command line and a real sshd."""

import getpass
import json
import os
import shlex
import socket
import sys

import pytest

from tests.backend.sshd import runroll_for
from tests.support import SHIFTED_START, ago, daily_slot, utc, wait_for

FORCE = ("--force", "--reason", "checked")
ALERTS = '[alerts]\nfailure = { command = "cat >> alerts" }'


@pytest.fixture
def watch(site, sshd):
    """A function that makes `site` watch some hosts."""
    return lambda jobs="", **hosts: site.configure(jobs, sshd.fleet_config(hosts))


def hosts_of(site):
    return {host["name"]: host for host in site.json("status")["hosts"]}


def test_remote_and_local_jobs_share_the_board_in_every_form(watch, site, web, sshd):
    site.write_lines("runs.jsonl", [{"started_at": ago(600), "status": "ok"}])
    sshd.add_host("web1", "ProxyJump bastion")
    watch('[jobs.own]\nledger = "runs.jsonl"', web1={"command": runroll_for(web.path), "tags": ["prod"]})
    board = site.json("status")
    assert sshd.logins == 2  # the jump host's, and the host's
    assert [(job["name"], job["host"]) for job in board["jobs"]][:1] == [("web1:blog", "web1")]
    assert ("own", board["host"], "ok") in [(job["name"], job["host"], job["state"]) for job in board["jobs"]]
    [host] = board["hosts"]
    assert (host["name"], host["state"], bool(host["as_of"] and host["version"])) == ("web1", "ok", True)
    assert (
        'runroll_job_state{name="web1:tidy",host="web1",state="ok"} 1'
        in site.run("status", "--format", "prometheus").stdout
    )
    assert {job["host"] for job in site.json("status", "--tag", "prod")["jobs"]} == {"web1"}
    assert [entry["id"] for entry in site.json("show", "web1:blog")["entries"]] == ["a"]
    assert "web1:blog" in {problem["job"] for problem in site.json("doctor")["problems"]}
    logins = sshd.logins
    assert (site.run("show", "own").returncode, sshd.logins) == (0, logins)


def test_a_host_needs_no_table_and_runroll_is_found_in_its_local_bin_despite_chatter(watch, site, web, sshd):
    launcher = sshd.home / ".local/bin/runroll"
    launcher.parent.mkdir(parents=True)
    launcher.write_text(
        f"#!/bin/sh\nprintf 'Welcome!\\n{{}}\\n\\377 no newline'\nexec {runroll_for(web.path)} \"$@\"\n"
    )
    launcher.chmod(0o755)
    watch()
    assert site.json("--host", "web9", "show", "web9:tidy")["state"] == "ok"
    assert "add [hosts.web9]" in site.run("show", "web9:tidy").stderr


def test_each_kind_of_bad_host_is_unknown_with_its_cause_and_holds_up_no_other(watch, site, web, sshd, new_site):
    old = "sh -c 'echo runroll: there is no command called $0 >&2; exit 2'"
    ahead = shlex.join([sys.executable, "-c", SHIFTED_START.format(3700), "--config", str(web.path)])
    broken = new_site()
    broken.write("config.toml", "not toml")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        sshd.add_host("mute", f"Port {mute.getsockname()[1]}")
        sshd.make_key("unknown")
        sshd.add_host("wrong-only", f"IdentityFile {sshd.folder}/unknown")
        causes = {
            "down": ({}, "Connection refused"),
            "mute": ({}, "silent for 10 s"),
            "stranger": ({}, "host key"),
            "wrong-only": ({}, "login was refused"),
            "bare": ({"command": "/no/such/runroll"}, "was not found"),
            "old": ({"command": old}, "too old"),
            "future": ({"command": "echo '{\"runroll\":2}' #"}, "too new"),
            "flood": ({"command": "yes"}, "keeps printing"),
            "endless": ({"command": "cat /dev/zero #"}, "over 32 MB"),
            "ahead": ({"command": ahead}, "clock is 1h ahead"),
            "empty": (new_site().configure(""), "no jobs"),
            "broken": (broken, "not valid TOML"),
        }
        watch(web1=web, **{name: host for name, (host, _) in causes.items()})
        known_hosts = (sshd.folder / "known_hosts").read_text()
        done = site.run("status", "--json")
    hosts = {host["name"]: host for host in json.loads(done.stdout)["hosts"]}
    assert (done.returncode, hosts.pop("web1")["state"]) == (1, "ok")
    assert {host["state"] for host in hosts.values()} == {"unknown"}
    assert {name: host["reason"] for name, host in hosts.items() if causes[name][1] not in host["reason"]} == {}
    assert (sshd.folder / "known_hosts").read_text() == known_hosts


def test_a_host_that_goes_down_is_alerted_once_with_its_age_and_its_jobs_do_not_recover(watch, site, web):
    def notify():
        site.write("alerts", "")
        assert site.run("notify").stderr == ""
        return site.read("alerts")

    watch(ALERTS, web1={"command": f"test ! -e {web.folder}/off && {runroll_for(web.path)}"})
    assert "web1:blog: failed" in notify()
    seen = hosts_of(site)["web1"]["as_of"]
    off = web.write("off", "")
    alert = notify()
    assert ("host web1: unknown" in alert, "last seen" in alert, "recovered" in alert) == (True, True, False)
    assert (notify(), hosts_of(site)["web1"]["as_of"]) == ("", seen)
    audit = site.run("audit")
    assert (audit.returncode, "web1 is left out" in audit.stderr) == (1, True)
    assert site.run("status", "--tag", "chores").returncode == 1
    off.unlink()
    assert notify().splitlines()[1:] == ["host web1: recovered (was unknown); now ok"]
    assert (site.run("ack", "web1:blog").returncode, notify()) == (0, "")


def test_jobs_that_vanish_need_attention_until_someone_acknowledges_it(watch, site, web):
    watch(web1=web)
    assert hosts_of(site)["web1"]["state"] == "ok"
    web.configure('[jobs.tidy]\nledger = "tidy.jsonl"')
    for _ in range(2):
        status = site.run("status")
        assert (status.returncode, "2 jobs vanished (blog, nightly)" in status.stdout) == (1, True)
    assert site.run("--readonly", "ack", "web1:").returncode == 3
    assert site.run("ack", "web1:", "--reason", "moved").returncode == 0
    assert site.run("status").returncode == 0
    assert [(entry["job"], entry["reason"]) for entry in site.json("audit")["entries"]] == [("web1:", "moved")]


def test_a_tag_is_not_calm_while_a_host_has_lost_a_job_with_it_or_has_never_shown_one(watch, site, web, new_site):
    site.write_lines("runs.jsonl", [{"started_at": ago(600), "status": "ok"}])
    own = '[jobs.own]\nledger = "runs.jsonl"\ntags = ["chores", "mine"]'
    watch(own, web1=web)
    assert site.run("status", "--tag", "chores").returncode == 0
    web.configure('[jobs.blog]\nledger = "tidy.jsonl"')
    for command in ("status", "report"):
        done = site.run(command, "--tag", "chores")
        assert (done.returncode, "vanished" in done.stdout) == (1, True)
    assert site.run("status", "--tag", "mine").returncode == 0
    assert site.run("ack", "web1:").stdout == "web1: Acknowledged: 2 jobs vanished (nightly, tidy).\n"
    assert site.json("status", "--tag", "chores")["hosts"] == []
    watch(own, web1=new_site().configure(""))
    done = site.run("status", "--tag", "chores")
    assert (done.returncode, "it has no jobs" in done.stdout) == (1, True)


@pytest.mark.parametrize("start", ["", "exec"], ids=["sudo waits for it", "sudo becomes it"])
def test_the_audit_names_the_operator_and_origin_through_sudo(watch, site, web, start):
    if start and os.geteuid() != 0:
        pytest.skip("only root may see an sshd's connection")
    sudo = web.write("sudo", f'#!/bin/sh\nshift\n{start} env -i PATH=/usr/bin:/bin SUDO_USER=ops "$@"\nexit $?\n')
    sudo.chmod(0o755)
    web.configure(f'[jobs.blog]\nledger = "blog.jsonl"\nuser = "{getpass.getuser()}"')
    watch(web1={"command": f"exec {sudo} -n {runroll_for(web.path)}"})
    assert site.run("ack", "web1:blog").returncode == 0
    [entry] = web.json("audit")["entries"]
    login = "ops" if os.geteuid() == 0 else getpass.getuser()  # only root's $SUDO_USER is believed
    assert entry["user"].endswith(f"@{socket.gethostname()} from 127.0.0.1 as {login}")


def test_a_message_names_a_host_once_and_its_command_works_as_printed(watch, site, web, sshd):
    launcher = sshd.home / ".local/bin/runroll"
    launcher.parent.mkdir(parents=True)
    launcher.write_text(f'#!/bin/sh\nexec {runroll_for(web.path)} "$@"\n')
    launcher.chmod(0o755)
    web.path.write_text("colour = 1\n" + web.path.read_text())
    watch(ALERTS)
    hosts = ("--host", "web9", "--host", "down")
    alert = site.run(*hosts, "notify", "--dry-run").stdout
    assert ("--host web9 rerun web9:blog" in alert, f"UTC: {web.path}: colour" in alert) == (True, True), alert
    assert "✗ down: unreachable" in site.run(*hosts, "doctor").stdout


def test_what_is_typed_reaches_no_shell_and_the_audit_names_the_operator_and_origin(watch, site, web):
    watch(web1=web)
    reason = f"two  words; $(touch {web.folder}/ran) `id` \"q\" 'r'"
    plan = site.json("reset", "web1:blog", "--dry-run")
    assert (plan["job"], plan["host"]) == ("web1:blog", "web1")
    assert site.run("reset", "web1:blog", "--yes", "--expect", "0" * 16, *FORCE).returncode == 3
    assert site.json("reset", "web1:blog", "--yes", "--expect", plan["digest"], "--force", "--reason", reason)[
        "applied"
    ]
    [entry] = web.json("audit")["entries"]
    assert (entry["job"], entry["reason"], web.read("ran"), (web.folder / "ran").exists()) == (
        "blog",
        reason,
        "",
        False,
    )
    assert f"@{socket.gethostname()} from 127.0.0.1 as " in entry["user"]
    assert [entry["job"] for entry in site.json("audit")["entries"]] == ["web1:blog"]


def test_a_rerun_is_waited_for_and_its_logs_are_read(watch, site, web):
    watch(web1=web)
    done = site.json("rerun", "web1:nightly", "--slot", utc(daily_slot()), "--yes", "--wait", *FORCE)
    assert (done["result"].endswith("It ended: ok."), web.read("nights")) == (True, "nightly\n")
    assert "said it" in site.run("logs", "web1:nightly", "--run", done["run_id"]).stdout


def test_logs_are_masked_by_their_host_and_can_be_searched_and_followed(watch, site, web):
    watch(web1=web)
    assert site.run("logs", "web1:blog").stdout == web.run("logs", "blog").stdout
    assert site.run("logs", "web1:blog", "--grep", "using").stdout.endswith(" using ***\n")
    assert site.run("logs", "web1:blog", "--grep", "hunter2").stdout == ""
    with open(site.folder / "followed", "w") as output:
        site.start("logs", "web1:blog", "-f", stdout=output)
    wait_for(lambda: "refused" in site.read("followed"))
    with open(web.folder / "blog.log", "a") as log:
        log.write("again hunter2-of-web here\n")
    wait_for(lambda: site.read("followed").endswith("again *** here\n"))


def test_a_forced_command_decides_the_config_and_what_a_key_may_do(watch, site, web, sshd, new_site):
    sshd.add_forced_key("look-only", f"{runroll_for(web.path)} --readonly serve")
    sshd.add_forced_key("act-only", f"{runroll_for(web.path)} serve")
    sshd.add_forced_key("status-only", f"{runroll_for(web.path)} status --json")
    other = {"command": f"touch {web.folder}/ran; {runroll_for(new_site().configure('').path)}"}
    watch(
        **{
            "look-only": other,
            "act-only": other,
            "status-only": other,
            "mine": {"command": runroll_for(web.path), "readonly": True},
        }
    )
    states = {name: host["state"] for name, host in hosts_of(site).items()}
    assert states == {"look-only": "ok", "act-only": "ok", "mine": "ok", "status-only": "unknown"}
    for refused in (["ack", "look-only:blog"], ["ack", "mine:blog"], ["--readonly", "ack", "act-only:blog"]):
        done = site.run(*refused)
        assert (done.returncode, "read-only" in done.stdout) == (3, True)
    assert web.json("audit")["entries"] == []
    assert (site.run("ack", "act-only:blog").returncode, (web.folder / "ran").exists()) == (0, False)


@pytest.mark.parametrize("command", [["run"], ["drill"], ["generate", "--for", "cron"], ["add"]])
def test_a_command_that_works_only_on_the_host_says_what_to_run_there(site, command):
    site.configure("", 'ssh_command = ["false"]\n[hosts.web1]\nssh = "ops@web1"')
    done = site.run(*command, "web1:blog")
    assert (done.returncode, f"ssh -t ops@web1 'runroll {' '.join(command)} blog'" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("top", "complaint"),
    [
        ('[hosts.web1]\nssh = "-oProxyCommand=x"', "hosts.web1.ssh"),
        ('[hosts."a:b"]', "a host's name"),
        ("[hosts.web1.example.com]", "needs quotes"),
        ("[hosts.web1]\nreadonyl = true", "did you mean readonly"),
        ('ssh_command = "ssh -v"', "list of words"),
    ],
)
def test_a_mistake_about_hosts_is_reported_and_stops_no_job(site, top, complaint):
    site.configure('[jobs.job]\ncommand = "true"', top)
    done = site.run("status")
    assert (done.returncode, complaint in done.stderr) == (2, True)
    assert site.run("run", "job").returncode == 0
