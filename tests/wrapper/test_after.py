"""`after`: a job goes ahead only once the job before it has succeeded, and is otherwise blocked under that cause."""

import os
import pwd
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from console.model.notes import Pause, Wrapped
from console.model.records import Outcome, Run
from console.model.scheduler import History, SchedulerEntry
from console.rules.facts import build_facts
from console.rules.upstream import cause_of_block
from console.rules.verdict import judge
from console.state.writer import StateWriter
from console.status.board import BoardBuilder
from console.status.upstream import build_upstream
from tests.rules import test_contract as sample
from tests.support import Site, ago, daily, daily_slot, utc, wait_for

NAMES = ("extract", "transform", "load")


def table(name, after=None, more="", hours_ago=6):
    """Return a job that notes its date in `did`, waits while NAME.hold is there, and fails while NAME.broken is."""
    command = f"echo {name} $RUNROLL_DATE >> did; while [ -e {name}.hold ]; do sleep 0.05; done; [ ! -e {name}.broken ]"
    lines = [f"[jobs.{name}]", f'command = "{command}"', 'safety = "idempotent"', more]
    if hours_ago is not None:
        lines.append(f'schedule = "{daily(hours_ago)}"')
    if after:
        lines.append(f'after = ["{after}"]')
    return "\n".join(lines) + "\n"


def chain(site, more="", **options):
    tables = (table(name, earlier, more, **options) for name, earlier in zip(NAMES, (None, *NAMES), strict=False))
    return site.configure("".join(tables))


def broken_chain(site, more="", **options):
    """Run a chain of three whose head fails, and then mend the head's script."""
    broken = chain(site, more, **options).write("extract.broken", "")
    assert [site.run("run", name).returncode for name in NAMES] == [1, 3, 3]
    broken.unlink()
    return site


def ran(site):
    return [line.split()[0] for line in site.read("did").splitlines()]


def states(site):
    return {report.job.name: report.state for report in BoardBuilder(site.config()).refresh().jobs}


def store_runs(site, name, *outcomes):
    """Record a wrapped job's runs of its latest slots. None leaves a slot with no run."""
    slots = [daily_slot(day) for day in reversed(range(len(outcomes)))]
    runs = [
        Run(outcome, slot + 1, slot + 2, slot=slot, id=f"{name}{slot}", key=f"{name}:{utc(slot)}", trigger="schedule")
        for slot, outcome in zip(slots, outcomes, strict=True)
        if outcome
    ]
    store = StateWriter(str(site.folder / "state"))
    store.save_runs(name, *runs)
    store.add_notes(Wrapped(name, slots[0]))


def with_ledgers(site, extract, report, more=""):
    """Give the site two unwrapped daily jobs, whose latest slots have these statuses. None is no record."""
    for name, statuses, hours_ago in (("extract", extract, 7), ("report", report, 6)):
        days = reversed(range(len(statuses)))
        rows = zip((utc(daily_slot(day, hours_ago) + 1) for day in days), statuses, strict=True)
        site.write_lines(f"{name}.jsonl", [{"started_at": at, "status": status} for at, status in rows if status])
    return site.configure(
        f'[jobs.extract]\nschedule = "{daily(7)}"\nledger = "extract.jsonl"\n{more}\n'
        f'[jobs.report]\nschedule = "{daily(6)}"\nledger = "report.jsonl"\nafter = ["extract"]\n'
    )


@pytest.mark.parametrize("hours_ago", [6, None], ids=["daily", "no schedule"])
def test_a_broken_head_blocks_the_rest_until_each_is_run_again(site, hours_ago):
    broken_chain(site, hours_ago=hours_ago)
    assert (ran(site), states(site)) == (["extract"], {"extract": "failed", "transform": "blocked", "load": "blocked"})
    assert site.report("load").reason == "extract failed"
    assert site.json("rerun", "load", "--dry-run")["verdict"] == "needs_force"

    assert site.run("run", "extract").returncode == 0
    assert site.report("transform").reason == "was blocked, and can now be rerun; blocks load"
    assert site.report("load").reason == "transform was blocked"
    assert site.run("rerun", "transform", "--yes", "--wait").returncode == 0
    assert site.run("run", "load").returncode == 0
    assert (ran(site), site.run("status").returncode) == (["extract", *NAMES], 0)


@pytest.mark.parametrize("options", [(), ("--for", "2h")])
def test_an_ack_of_the_cause_leaves_the_others_blocked(site, options):
    broken_chain(site).run("ack", "extract", *options)
    assert states(site) == {"extract": "acked", "transform": "blocked", "load": "blocked"}
    assert (site.run("status").returncode, site.run("run", "transform").returncode) == (1, 3)


@pytest.mark.parametrize(("fails", "exits", "did"), [(False, [0, 0, 0], NAMES), (True, [1, 3, 3], NAMES[:1])])
def test_it_waits_for_a_job_that_is_running_and_so_does_the_one_behind_it(site, fails, exits, did):
    hold = chain(site).write("extract.hold", "")
    if fails:
        site.write("extract.broken", "")
    wrappers = []
    for name in NAMES:
        wrappers.append(site.start("run", name, stderr=subprocess.DEVNULL))
        wait_for(lambda name=name: site.report(name).state == "running")
    assert [site.report(name).reason for name in NAMES[1:]] == ["waiting for extract", "waiting for transform"]
    hold.unlink()
    assert ([wrapper.wait() for wrapper in wrappers], ran(site)) == (exits, list(did))


def test_it_waits_for_a_job_that_is_due_and_for_its_retry(site):
    more = 'grace = "12h"\nretries = 1\nretry_delay = "2s"'
    broken = chain(site, more).write("extract.broken", "")
    waiting = site.start("run", "transform")
    wait_for(lambda: site.report("transform").reason == "waiting for extract")
    site.start("run", "extract")
    wait_for(lambda: site.report("extract").reason.startswith("try 1"))
    broken.unlink()
    assert (waiting.wait(), ran(site)) == (0, ["extract", "extract", "transform"])


def test_stop_ends_a_wait_and_the_slot_stays_owed(site):
    waiting = chain(site, 'grace = "12h"').start("run", "transform", stderr=subprocess.DEVNULL)
    wait_for(lambda: site.report("transform").state == "running")
    assert site.run("stop", "transform", "--yes").returncode == 0
    assert (waiting.wait(), ran(site), site.report("transform").state) == (3, [], "blocked")


def test_a_wait_ends_in_time_for_the_next_slot(site):
    waiting = chain(site, 'grace = "25h"').run_shifted(daily_slot(-1) - 12 - time.time(), "run", "transform")
    assert (waiting.returncode, "extract is due" in waiting.stderr, ran(site)) == (3, True, [])


@pytest.mark.parametrize("outcome", [Outcome.SKIPPED, None])
def test_it_does_not_wait_for_a_slot_that_was_skipped_or_missed(site, outcome):
    store_runs(chain(site), "extract", Outcome.OK, outcome)
    assert (site.run("run", "transform").returncode, ran(site)) == (3, [])


def test_a_success_of_a_later_slot_covers_no_earlier_one_which_is_replayed_once_its_own_has_succeeded(site):
    chain(site, 'type = "sequence"\nmax_replay = 1')
    store_runs(site, "extract", Outcome.OK, Outcome.FAILED, Outcome.OK)
    store_runs(site, "transform", Outcome.OK, None, None)
    assert [site.run("run", "transform").returncode for _ in range(2)] == [3, 0]
    assert site.read("did") == f"transform {utc(daily_slot())[:10]}\n"
    assert (site.report("transform").state, site.report("transform").open_slot) == ("blocked", daily_slot(1))

    assert site.run("rerun", "extract", "--yes", "--wait").returncode == 0
    assert site.run("run", "transform").returncode == 0
    assert site.read("did").endswith(f"transform {utc(daily_slot(1))[:10]}\n")
    assert not site.report("transform").attention


def test_an_edit_to_the_earlier_jobs_schedule_blocks_nothing(site):
    assert (
        site.configure(table("extract", hours_ago=9) + table("load", "extract")).run("run", "extract").returncode == 0
    )
    site.configure(table("extract", hours_ago=8) + table("load", "extract"))
    assert site.run("run", "load").returncode == 0


def test_a_success_whose_output_is_gone_blocks(site):
    store_runs(
        site.configure(table("extract", more='done_when.file = "out"') + table("load", "extract")),
        "extract",
        Outcome.OK,
    )
    assert "its output is not there" in site.run("run", "load").stderr


@pytest.mark.parametrize(
    ("source", "content", "exits"),
    [
        ("ledger", f'{{"started_at": "{utc(daily_slot() + 1)}", "status": "ok"}}\n', 0),
        ("ledger", f'{{"started_at": "{utc(daily_slot() + 1)}", "status": "failed"}}\n', 3),
        ("ledger", None, 3),
        ("heartbeat", "", 0),
        ("heartbeat", None, 3),
    ],
)
def test_the_earlier_job_need_not_be_wrapped(site, source, content, exits):
    if content is not None:
        site.write("trace.jsonl" if source == "ledger" else "trace", content)
    path = "trace.jsonl" if source == "ledger" else "trace"
    site.configure(f'[jobs.extract]\nschedule = "{daily()}"\n{source} = "{path}"\n' + table("load", "extract"))
    assert site.run("run", "load").returncode == exits


@pytest.mark.parametrize(("seconds_ago", "exits"), [(600, 0), (7200, 3)])
def test_an_interval_jobs_last_run_counts_unless_the_next_is_overdue(site, seconds_ago, exits):
    site.write_lines("runs.jsonl", [{"started_at": ago(seconds_ago), "status": "ok"}])
    site.configure(
        '[jobs.extract]\nschedule = "every 1h"\nledger = "runs.jsonl"\n' + table("load", "extract", hours_ago=None)
    )
    assert site.run("run", "load").returncode == exits


@pytest.mark.parametrize(("outcome", "why"), [(Outcome.OK, None), (Outcome.RAN, "job ran, with no result on record")])
def test_a_schedulers_history_counts_but_a_bare_start_is_no_success(outcome, why):
    job = replace(sample.JOB, ledger=(), scheduler=SchedulerEntry("job", "cron", "cron:job"))
    logged = History(sample.reading("scheduler", sample.run(5, outcome, origin="scheduler")), ((0, sample.NOW),))
    earlier, later = sample.evidence(job=job, records=(), history=logged), sample.evidence()
    upstream = build_upstream(replace(job, after=("job",)), {"job": earlier}, sample.NOW, lambda _: lambda _: None)
    cause = cause_of_block(build_facts(later, sample.SINCE, sample.NOW, sample.probe, upstream), sample.slot(5))
    assert (cause and cause.why) == why


def test_catchup_runs_the_chain_in_order_whatever_the_priorities(site):
    site.configure(table("extract") + table("load", "extract", "priority = 9"), top="max_parallel = 4")
    for name in ("extract", "load"):
        store_runs(site, name, Outcome.OK, None)
    assert (site.run("catchup", "--stagger", "0s").returncode, ran(site)) == (0, ["extract", "load"])


@pytest.mark.parametrize(
    ("extract", "report", "state"),
    [
        (["ok", "failed"], ["ok", "failed"], "blocked"),
        (["ok", None], ["ok", None], "blocked"),
        (["ok", "ok"], ["ok", "failed"], "failed"),
        (["ok", "failed"], ["failed", "failed"], "failed"),  # it was failing before its cause was
        (["ok", "failed"], ["ok", "ok"], "ok"),
    ],
)
def test_an_unwrapped_jobs_findings_fold_under_a_cause_that_explains_them(site, extract, report, state):
    found = with_ledgers(site, extract, report).report("report")
    assert (found.state, found.attention) == (state, state != "ok")
    assert "blocked" not in [finding.kind for finding in found.findings]


def test_a_board_that_stays_open_sees_a_change_in_the_cause_alone(site):
    builder = BoardBuilder(with_ledgers(site, ["failed"], ["failed"]).config())
    assert [report.state for report in builder.refresh().jobs] == ["failed", "blocked"]
    with open(site.folder / "extract.jsonl", "a") as ledger:
        ledger.write(f'{{"started_at": "{ago(60)}", "status": "ok"}}\n')
    assert {report.job.name: report.state for report in builder.refresh().jobs}["report"] == "failed"


def pause(site, name):
    """Pause a job from before its latest slot, with no end."""
    StateWriter(str(site.folder / "state")).add_notes(
        Pause(name, daily_slot() - 60, actor="ana", reason="moving", until=None)
    )


def test_a_pause_of_the_cause_leaves_the_others_blocked(site):
    store_runs(chain(site), "extract", Outcome.OK, None)
    pause(site, "extract")
    assert [site.run("run", name).returncode for name in NAMES[1:]] == [3, 3]
    assert states(site) == {"extract": "paused", "transform": "blocked", "load": "blocked"}
    assert (site.report("load").reason, site.run("status").returncode) == ("extract was paused", 1)


def test_the_exit_code_that_its_scheduler_logs_for_a_blocked_start_is_no_failure_of_its_own():
    blocked = sample.run(5, Outcome.SKIPPED, slot=sample.slot(5), origin="own", skip="blocked")
    logged = History(sample.reading("scheduler", sample.run(5, Outcome.FAILED, exit_code=3, origin="scheduler")))
    evidence = sample.evidence(sample.run(3), sample.run(4), stored=[blocked], history=logged)
    findings = judge(evidence, sample.SINCE, sample.NOW, sample.probe).report.findings
    assert [finding.kind for finding in findings] == ["blocked"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_finds_the_account_that_ran_the_earlier_job_and_recovers_the_chain_as_that_account():
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        os.chmod(folder, 0o755)
        site = broken_chain(Site(folder), 'user = "nobody"')
        site.path.write_text(site.path.read_text().replace('user = "nobody"', ""))
        assert site.json("show", "load")["reason"] == "extract failed"
        assert site.run("rerun", "extract", "--downstream", "--yes", "--wait").returncode == 0
        assert (ran(site), site.run("status").returncode) == (["extract", *NAMES], 0)
        assert {path.stat().st_uid for path in site.folder.glob("state/**/*")} == {nobody.pw_uid}


@pytest.fixture
def open_site():
    """A site in which root and nobody each have a state folder."""
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        os.chown(folder, pwd.getpwnam("nobody").pw_uid, -1)
        os.chmod(folder, 0o755)
        yield Site(folder)


def with_two_users(site, extract):
    site.configure(extract + table("load", "extract", 'user = "nobody"') + table("own", more='user = "root"'))
    site.path.write_text(site.path.read_text().replace('"state"', '"state-{user}"'))
    site.write("did", "").chmod(0o666)
    assert site.run("run", "own").returncode == 0
    return site


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_the_run_the_board_and_doctor_all_say_when_another_users_runs_cant_be_read(open_site):
    site = with_two_users(open_site, table("extract", more='user = "root"'))
    why = "extract runs as root, whose wrapped runs are closed to user nobody"
    [problem] = [each for each in site.json("doctor", "load")["problems"] if each["severity"] == "fault"]
    assert (problem["check"], why in problem["message"]) == ("after", True)
    assert site.run("run", "extract").returncode == 0
    blocked = site.run("run", "load")
    assert (blocked.returncode, why in blocked.stderr) == (3, True)
    assert site.job("load")["reason"] == f"{why}; give both jobs one user"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_the_heartbeat_of_another_users_unwrapped_job_will_do(open_site):
    open_site.write("beat", "")
    site = with_two_users(open_site, f'[jobs.extract]\nschedule = "{daily()}"\nuser = "root"\nheartbeat = "beat"\n')
    assert (site.run("run", "load").returncode, site.run("doctor", "load").returncode) == (0, 0)


def test_the_first_releases_store_shows_what_the_earlier_job_has_done(site):
    (site.folder / "state").mkdir(0o700)
    shutil.copy(Path(__file__).parents[1] / "state/formats/1.db", site.folder / "state/runroll.db")
    site.configure(table("blog", more="retries = 1", hours_ago=None) + table("load", "blog", hours_ago=None))
    assert (site.run("run", "load").returncode, site.report("load").reason) == (3, "blog is overdue")
    assert sorted(run.id for run in site.report("blog").runs) == ["crash", "open", "rerun", "skip"]
