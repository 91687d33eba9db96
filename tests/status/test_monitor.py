import json
import subprocess
import sys
import time

import pytest

from console.status import monitor
from console.status.board import BoardBuilder
from console.text.words import iso
from tests.servers import KEY, Server, check
from tests.support import at, daily, wait_for

PINGED = iso(time.time() - 60).replace("Z", "+00:00")


@pytest.fixture
def watched(site, server):
    def configure(job="", key=KEY, url=server.url):
        site.write("monitor.key", key + "\n")
        top = f'[monitor]\nurl = "{url}"\napi_key = {{ file = "monitor.key" }}'
        return site.configure(f'[jobs.job]\nschedule = "{daily()}"\nmonitor_check = "nightly"\n{job}', top)

    return configure


@pytest.mark.parametrize(
    ("status", "last_ping", "state", "reason"),
    [
        ("up", PINGED, "ok", "the monitor says up"),
        ("down", PINGED, "silent", "the monitor says down"),
        ("down", None, "silent", "the monitor says down"),
        ("grace", PINGED, "late", "the monitor is waiting for a late ping"),
        ("paused", PINGED, "unknown", "its check is paused"),
        ("new", None, "new", "no run yet"),
        ("sleepy", PINGED, "unknown", 'the monitor says "sleepy", which is not understood'),
    ],
    ids=lambda value: "pinged" if value == PINGED else None,  # every worker must give a case the same name
)
def test_only_up_makes_a_job_with_no_other_evidence_ok(watched, server, status, last_ping, state, reason):
    server.checks = [check("other", "down"), check("nightly", status, last_ping)]
    report = watched().report()
    assert (report.state, report.reason) == (state, reason)
    assert report.last_heartbeat == (at(PINGED) if last_ping and status != "sleepy" else None)


def test_a_check_that_was_never_pinged_turns_silent_once_a_slot_has_passed(watched, server):
    server.checks = [check("nightly", "new")]
    report = watched(f"since = {iso(time.time() - 3 * 86400)}").report()
    assert (report.state, report.reason) == ("silent", "the monitor has never heard from it")


@pytest.mark.parametrize(("status", "state"), [("paused", "ok"), ("new", "ok"), ("down", "silent")])
def test_a_job_with_a_heartbeat_is_judged_by_it_unless_the_monitor_says_down(watched, server, status, state):
    server.checks = [check("nightly", status)]
    site = watched('heartbeat = { path = "beat", max_age = "1h" }')
    site.write("beat", "")
    assert site.report().state == state


@pytest.mark.parametrize(
    ("checks", "reason"),
    [
        ([check("", "up", PINGED, name="nightly")], "the monitor says up"),
        ([check("nightly", "up", PINGED, name="nightly")], "the monitor says up"),
        ([check("nightly", "up"), check("b", "up", name="nightly")], 'the monitor has 2 checks called "nightly"'),
        ([check("nightly-2", "up")], 'the monitor has no check "nightly"'),
    ],
)
def test_a_check_is_found_by_slug_or_name(watched, server, checks, reason):
    server.checks = checks
    assert watched().report().reason == reason


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((401, '{"error": "wrong api key"}'), 'the monitor answered 401 "wrong api key"'),
        ((429, ""), "the monitor answered 429"),
        ((200, "<html>Sign in</html>"), "the monitor's answer is not a list of checks"),
        ((200, '{"checks": [{"slug": "nightly"}]}'), "the monitor's answer is not a list of checks"),
    ],
)
def test_a_bad_answer_is_unknown_with_its_cause(watched, server, answer, reason):
    server.always = answer
    report = watched().report()
    assert (report.state, report.reason) == ("unknown", reason)
    assert [(source.role, source.readable) for source in report.sources] == [("monitor", False)]


def test_a_monitor_that_is_gone_or_hangs_or_is_not_set_up_is_unknown(watched, site, server, monkeypatch):
    with Server() as gone:
        pass
    assert watched(url=gone.url).report().reason == "the monitor can't be reached: Connection refused"
    monkeypatch.setattr(monitor, "TIMEOUT", 0.2)
    server.always = "hang"
    report = watched().report()
    assert report.state == "unknown"
    assert "answer" in report.reason
    assert watched(key="").report().reason == f"the monitor can't be asked: {site.folder}/monitor.key is empty"
    report = site.configure('[jobs.job]\nmonitor_check = "nightly"').report()
    assert report.reason == "the monitor can't be asked: the config has no [monitor] table"


def test_the_key_does_not_follow_a_redirect(watched, server):
    with Server() as other:
        server.always = (307, "", {"Location": f"{other.url}/api/v3/checks/"})
        assert watched().report().reason == "the monitor answered 307, a redirect, which is not followed"
        assert other.seen == []


def test_repeated_commands_make_one_request_a_minute(watched, server, monkeypatch):
    server.checks = [check("nightly", "up", PINGED), check("weekly", "down", PINGED)]
    site = watched('[jobs.other]\nmonitor_check = "weekly"', url=server.url + "/")
    assert site.json("show", "job")["state"] == "ok"
    assert [(job["name"], job["state"]) for job in site.json("status")["jobs"]] == [("other", "silent"), ("job", "ok")]
    assert [(each.method, each.path, each.headers["X-Api-Key"]) for each in server.seen] == [
        ("GET", "/api/v3/checks/", KEY)
    ]
    server.checks = [check("nightly", "down", PINGED)]
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 61)
    assert site.report().state == "silent"
    assert len(server.seen) == 2


def test_a_corrected_key_is_tried_at_once(watched, server):
    server.checks = [check("nightly", "up", PINGED)]
    assert watched(key="hcr_" + "0" * 28).report().state == "unknown"
    assert watched().report().state == "ok"


def test_the_console_never_waits_and_never_trusts_an_old_answer(watched, server, monkeypatch):
    server.checks = [check("nightly", "up", PINGED)]
    monkeypatch.setattr(monitor, "TIMEOUT", 60)
    builder, real = BoardBuilder(watched().config(), monitor="background"), time.time

    def reason():
        return builder.refresh().jobs[0].reason

    server.gate.clear()
    assert reason() == "the monitor has not answered yet"
    server.gate.set()
    wait_for(lambda: reason() == "the monitor says up")
    server.gate.clear()
    monkeypatch.setattr(time, "time", lambda: real() + 61)
    wait_for(lambda: reason() == "the monitor says up" and len(server.seen) == 2)
    monkeypatch.setattr(time, "time", lambda: real() + 125)
    assert reason() == "the monitor has not answered yet"
    assert len(server.seen) == 2


def test_the_past_is_not_asked_about(watched, server):
    assert watched().report(now=time.time() - 60).state == "new"
    assert server.seen == []


def test_httpx_is_loaded_only_for_a_job_that_names_a_check(site, server):
    site.configure("[jobs.job]", f'[monitor]\nurl = "{server.url}"\napi_key = {{ env = "KEY" }}')
    command = [sys.executable, "-X", "importtime", *site.command("status", "--json")[1:]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert json.loads(done.stdout)["jobs"][0]["name"] == "job"
    assert "httpx" not in done.stderr


def test_ack_closes_what_the_monitor_says_until_it_hears_again(watched, server, monkeypatch):
    server.checks = [check("nightly", "down", PINGED)]
    site = watched()
    assert site.run("ack", "job").stdout == "job: Acknowledged silent.\n"
    assert site.report().state == "acked"
    server.checks = [check("nightly", "down", "2027-01-03T15:42:31+00:00")]
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 61)
    assert site.report().state == "silent"


def test_runs_and_plans_do_not_ask(watched, server):
    site = watched('command = "true"')
    assert site.run("run", "job").returncode == 0
    assert site.json("rerun", "job", "--dry-run")["verdict"] == "needs_force"
    assert server.seen == []
