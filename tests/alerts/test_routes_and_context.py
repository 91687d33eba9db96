"""`alert_after`, a job's own routes, what goes beneath an alert's line, and each kind of webhook."""

import json
import re
import shlex
import subprocess

import pytest

from console.alerts.causes import without_folded_alarms
from console.alerts.message import JobContext, compose_message
from console.alerts.webhooks import format_for, ntfy_post, slack_post, teams_post
from console.model.board import JobProfile, JobSummary
from console.model.states import State
from console.model.verdict import Cause, Finding
from tests.alerts.test_message import BOARD, failure
from tests.alerts.test_notify import MINUTELY, ROUTES, UNSCHEDULED, scenario  # noqa: F401
from tests.servers import HOOK
from tests.support import RUNROLL, ago
from tests.wrapper.test_after import NAMES, table

FAILING = '[jobs.job]\ncommand = "false"\n'


def test_an_alert_waits_for_failures_in_a_row_and_the_board_does_not(scenario, site):  # noqa: F811
    site.configure(UNSCHEDULED + "alert_after = 2", ROUTES)
    sent = []
    for status in ("failed", "ok", "failed", "failed", "failed", "ok"):
        scenario.add_runs(status)
        sent.append(scenario.send_alerts())
        assert site.report().attention == (status == "failed")
    assert sent == [[], [], [], ["failure: job: failed"], [], ["failure: job: recovered (was failed)"]]


def test_a_streak_that_grows_and_ends_between_calls_is_told_but_a_short_one_is_not(scenario, site):  # noqa: F811
    site.configure(UNSCHEDULED + "alert_after = 2", ROUTES)
    scenario.add_runs("failed", "ok", "failed")
    assert scenario.send_alerts() == []
    scenario.add_runs("failed", "ok")
    assert scenario.send_alerts() == ["failure: job: 2 runs failed between checks,"]


def test_a_job_that_is_failing_again_has_not_recovered(scenario, site):  # noqa: F811
    site.configure(UNSCHEDULED + "alert_after = 2", ROUTES)
    scenario.add_runs("failed", "failed")
    assert scenario.send_alerts() == ["failure: job: failed"]
    scenario.add_runs("ok", "failed")
    assert scenario.send_alerts() == []


def test_neither_a_miss_nor_a_sequences_hole_waits(scenario, site):  # noqa: F811
    site.configure(MINUTELY + 'alert_after = 3\ntype = "sequence"', ROUTES)
    scenario.add_runs("failed")
    assert scenario.send_alerts() == []
    scenario.add_runs("ok")
    assert scenario.send_alerts() == ["failure: job: failed"]
    assert scenario.send_alerts(after=60) == ["silence: job: missed"]


def test_a_jobs_own_route_replaces_the_configs_for_that_kind_only(site):
    own = 'ledger = "runs.jsonl"\nalerts = { failure = { command = "cat >> own" } }\n'
    site.write_lines("runs.jsonl", [{"job": name, "started_at": ago(600), "status": "failed"} for name in "abc"])
    jobs = f'[jobs.a]\n{own}schedule = "* * * * *"\n[jobs.b]\n{own}[jobs.c]\nledger = "runs.jsonl"\n[jobs.d]\n{own}grace = 1'
    site.configure(jobs, ROUTES).run("notify")

    def jobs_in(name):
        return sorted(line.partition(" since")[0] for line in site.read(name).splitlines() if " since " in line)

    assert jobs_in("own") == ["a: failed", "b: failed", "d: unknown"]
    assert (jobs_in("failure"), jobs_in("silence")) == (["c: failed"], ["a: missed"])
    assert site.read("own").count("runroll on ") == 1


@pytest.mark.parametrize(("audience_of", "is_told"), [(lambda name: "everyone", False), (str, True)])
def test_a_blocked_job_is_left_to_its_cause_only_if_the_same_people_hear_of_both(audience_of, is_told):
    blocked = Finding(State.BLOCKED, True, 0, "a failed", cause=Cause(jobs=("a",), why="a failed"))
    cause = JobSummary(JobProfile("a"), State.FAILED, "", attention=True)
    job = JobSummary(JobProfile("b"), State.BLOCKED, "", attention=True, findings=(blocked,))
    assert without_folded_alarms([cause, job], audience_of)[1].findings[0].open == is_told


def alerted(site, name):
    """Return the job and the news of each line that a route has been sent, and empty its file."""
    lines = re.findall(r"^(\w+: \w+)", site.read(name), re.MULTILINE)
    site.write(name, "")
    return sorted(lines)


def run_broken_chain(site, *more):
    """Run a chain of three whose head fails, with these further keys for each job."""
    tables = (table(name, after, keys) for name, after, keys in zip(NAMES, (None, *NAMES), more, strict=False))
    site.configure("".join(tables), ROUTES).write("extract.broken", "")
    assert [site.run("run", name).returncode for name in NAMES] == [1, 3, 3]
    assert site.run("notify").returncode == 0


def test_a_blocked_job_with_its_own_route_is_told_there_once_and_so_is_its_recovery(site):
    run_broken_chain(site, "", "", 'alerts.failure.command = "cat >> own"')
    assert "extract failed" in site.read("own")
    assert (alerted(site, "failure"), alerted(site, "own")) == (["extract: failed"], ["load: blocked"])
    site.run("notify")
    assert (alerted(site, "failure"), alerted(site, "own")) == ([], [])
    (site.folder / "extract.broken").unlink()
    assert site.run("rerun", "extract", "--downstream", "--yes", "--wait").returncode == 0
    site.run("notify")
    assert (alerted(site, "failure"), alerted(site, "own")) == (["extract: recovered"], ["load: recovered"])


@pytest.mark.parametrize(
    ("alert_after", "sent"),
    [
        ((2, 1, 1), ["transform: blocked"]),
        ((2, 2, 1), ["load: blocked"]),
        ((2, 2, 2), []),
        ((1, 2, 1), ["extract: failed"]),
    ],
)
def test_a_cause_whose_alert_waits_puts_off_only_the_jobs_that_may_wait_too(site, alert_after, sent):
    run_broken_chain(site, *(f"alert_after = {count}" for count in alert_after))
    assert alerted(site, "failure") == sent


def test_a_route_that_fails_or_is_lacking_is_reported_and_holds_up_no_other(site):
    routes = {"good": "cat >> good", "bad": "exit 7"}
    jobs = [f'[jobs.{name}]\nledger = "gone"\nalerts.failure.command = "{command}"' for name, command in routes.items()]
    site.configure("\n".join([*jobs, '[jobs.lone]\nledger = "gone"']))
    for done in (site.run("notify"), site.run("notify")):
        assert done.returncode == 1
        assert "bad.failure alerts were not delivered" in done.stderr
        assert "nowhere to send alerts about lone" in done.stderr
    assert site.read("good").count("runroll on ") == 1
    assert "jobs.bad.alerts.failure" in site.run("doctor").stdout


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ("alert_after = 0", "1 or more"),
        ('alerts = { command = "mail" }', "write it like"),
        ('alerts = "https://example.com/hunter22"', "write it like"),
        ('alerts.failure.url = "https://example.com/hunter22"', "credential"),
        ('alerts.failure = { url = { env = "X" }, format = "team" }', "did you mean teams?"),
    ],
)
def test_a_bad_value_says_how_to_write_it(site, setting, says):
    done = site.configure(FAILING + setting).run("status")
    assert (done.returncode, says in done.stderr, "hunter22" in done.stdout + done.stderr) == (2, True, False)


def test_an_alert_has_the_last_lines_the_runbook_and_a_command_that_works(site, server):
    site.write("hook", server.hook_url)
    site.write("job.sh", f"seq 20; printf '\\033[31mERROR\\033[0m %s {HOOK}\\n' $API_TOKEN; exit 1")
    settings = (
        'env.API_TOKEN = "s3cr3t-value"\nowner = "ana"\nrunbook = "https://wiki.example/job"\nsafety = "idempotent"'
    )
    site.configure(f'[jobs.job]\ncommand = "sh job.sh"\n{settings}\nalerts.failure.url.file = "hook"').run("run", "job")
    assert site.run("notify").returncode == 0
    *output, labels, command = server.hooks[0]["text"].splitlines()[3:-1]
    assert output[:4] == ["  | 17", "  | 18", "  | 19", "  | 20"]
    assert re.fullmatch(r"  \| ERROR \*+ T0Q7/B4X9/\*+", output[4])
    assert labels == "  Owner: ana. Runbook: https://wiki.example/job"
    assert command == f"  Next: runroll --config {site.path} rerun job"
    assert subprocess.run([*RUNROLL, *shlex.split(command)[2:], "--dry-run"], capture_output=True).returncode == 0


def test_teams_gets_a_card_and_ntfy_plain_text(site, server):
    site.write("hook", server.hook_url)
    route = 'alerts.failure = {{ url.file = "hook", format = "{}" }}\nledger = "gone"\n'
    site.configure(f"[jobs.a]\n{route.format('teams')}[jobs.b]\n{route.format('ntfy')}")
    assert site.run("notify").returncode == 0
    teams, ntfy = server.seen
    (attachment,) = json.loads(teams.body)["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert attachment["content"]["type"] == "AdaptiveCard"
    (run,) = attachment["content"]["body"][1]["inlines"]
    assert (run["type"], run["text"][:10]) == ("TextRun", "a: unknown")
    assert (ntfy.headers["Title"][-5:], ntfy.headers["Priority"], ntfy.body[:10]) == ("1 new", "high", b"b: unknown")


@pytest.mark.parametrize(
    ("url", "format"),
    [
        ("https://prod-12.westeurope.logic.azure.com:443/workflows/1", "teams"),
        ("https://default1.2.environment.api.powerplatform.com/powerautomate/1", "teams"),
        ("https://ntfy.sh/topic", "ntfy"),
        ("https://chat.example/ntfy.sh/.logic.azure.com", "slack"),
        ("http://[", "slack"),
    ],
)
def test_a_known_host_needs_no_format(url, format):
    assert format_for(url) == format


@pytest.mark.parametrize("count", [4, 30, 2000])
def test_output_gives_way_before_any_job_does(count):
    names = [f"job-{number}" for number in range(count)]
    contexts = dict.fromkeys(names, JobContext(["é" * 200] * 5, ["Next: runroll show"]))
    message = compose_message(BOARD, [failure(name, "exit 1") for name in names], contexts)
    content = json.loads(slack_post(message).body)["content"]
    assert all(name in content for name in names[:30])
    assert ("Next:" in content, "é" in content) == (count == 4, False)
    assert (len(content) <= 2000, len(ntfy_post(message).body) <= 4096, len(teams_post(message).body) < 28000) == (
        True,
    ) * 3
