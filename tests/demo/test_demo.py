"""The sample jobs are in the states that they are meant to show, and can be recovered."""

import json
import shutil
import subprocess
import time

import pytest

from console.demo.build import build_demo
from console.status.board import BoardBuilder
from tests.support import Site


@pytest.fixture
def demo(tmp_path):
    build_demo(str(tmp_path), live=False)
    return Site(tmp_path)


@pytest.mark.parametrize("hours", range(0, 168, 13))
@pytest.mark.parametrize("left_open", [0, 6])
def test_each_job_is_in_its_state_whenever_the_demo_is_opened(tmp_path, hours, left_open):
    now = time.time() - (hours + left_open) * 3600
    build_demo(str(tmp_path), now)
    board = BoardBuilder(Site(tmp_path).config()).refresh(now + left_open * 3600)
    assert {report.job.name: report.state for report in board.jobs} == {
        "blog": "crashed",
        "search-index": "hung",
        "daily-notes": "failed",
        "mail-relay": "silent",
        "orders-pull": "failed",
        **dict.fromkeys(("orders-clean", "orders-load"), "blocked"),
        **dict.fromkeys(("billing-export", "db-backup", "usage-rollup"), "missed"),
        "warehouse": "running",
        "crm-sync": "late",
        "briefing": "skipped",
        **dict.fromkeys(("cache-warm", "cert-renew", "log-rotate", "thumbnails"), "ok"),
    }
    assert [outage.jobs for outage in board.outages] == [("briefing", "crm-sync", "db-backup", "usage-rollup")]


def test_the_blog_resumes_from_image_and_only_once(demo):
    plan = demo.json("rerun", "blog", "--yes", "--wait")
    assert [step["will"] for step in plan["steps"]] == ["skip", "skip", "run", "run"]
    assert json.loads(demo.read("blog/intake.json"))[7]["status"] == "published"
    assert not demo.report("blog").attention
    again = demo.run("rerun", "blog", "--yes")
    assert (again.returncode, "already done" in again.stdout, "Nothing was changed" in again.stdout) == (3, True, True)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_a_rerun_of_daily_notes_pushes_and_leaves_one_post_and_one_log_line(demo):
    assert [demo.run("rerun", "daily-notes", "--yes", "--wait").returncode for _ in range(2)] == [0, 3]
    pushed = subprocess.check_output(["git", "log", "--format=%s"], cwd=demo.folder / "notes/remote.git", text=True)
    date = pushed.split()[2]
    assert (len(pushed.splitlines()), demo.read("notes/work/log.txt").count(date)) == (2, 1)
    assert len(list((demo.folder / "notes/work/posts").glob(f"{date}*"))) == 1


def test_catchup_recovers_from_the_outage(demo):
    done = demo.json("catchup", "--stagger", "0s")["jobs"]
    assert [(job["name"], len(job["run"]), job["exit_code"]) for job in done] == [
        ("db-backup", 1, 0),
        ("usage-rollup", 2, 0),
    ]
    assert (demo.report("db-backup").state, demo.report("usage-rollup").state, demo.json("catchup")["jobs"]) == (
        "late",
        "late",
        [],
    )


def test_the_exports_missed_week_can_be_rerun_and_backfilled(demo):
    slot = demo.json("show", "billing-export")["findings"][0]["at"]
    assert demo.run("rerun", "billing-export", "--slot", slot, "--yes", "--wait").returncode == 0
    assert "Finished 6 slots." in demo.run("backfill", "billing-export", "--yes", "--wait").stdout
    assert demo.report("billing-export").state == "ok"


def test_keep_will_not_write_into_a_folder_that_holds_other_things(site):
    site.write("mine.txt", "")
    assert site.run("demo", "--keep", str(site.folder)).returncode == 2


def test_with_no_terminal_it_prints_the_board_and_exits_0(site):
    done = site.run("demo")
    assert (done.returncode, done.stdout[:16]) == (0, "8 need attention")


def test_only_a_rerun_that_mends_something_is_called_a_recovery(demo):
    for job in ("db-backup", "cache-warm"):
        assert demo.run("rerun", job, "--yes", "--wait", "--force", "--reason", "test").returncode == 0
    assert ["recovered" in demo.report(job).reason for job in ("db-backup", "cache-warm")] == [True, False]
