"""A pause or a mark holds when runroll's database is removed, damaged or replaced by an older copy."""

import pytest

from tests.actions.verbs import configure, date_of, dates, on_day, outcomes, with_gap, worked

PAUSE = ("pause", "job", "--reason", "moving the database", "--yes")
MARK = ("mark", "job", "--as", "done", "--reason", "by hand", "--yes")
FORCED_RERUN = ("rerun", "job", "--yes", "--wait", "--force", "--reason", "again")


def store(site):
    return site.folder / "state/runroll.db"


@pytest.mark.parametrize("loss", ["removed", "damaged", "older"])
@pytest.mark.parametrize("word", [PAUSE, MARK], ids=["pause", "mark"])
def test_nothing_is_started(site, word, loss):
    with_gap(site, 1, kind="state")
    older = store(site).read_bytes()
    assert site.run(*word).returncode == 0
    store(site).unlink()
    if loss != "removed":
        store(site).write_bytes(older if loss == "older" else b"x" * 4096)
    site.run("run", "job")
    site.run("run", "job")
    assert worked(site, "began") == []
    if word == PAUSE:
        assert site.job()["pause"]["reason"] == "moving the database"
    elif loss != "damaged":
        assert (outcomes(site)[date_of(0)], site.json("rerun", "job", "--yes")["verdict"]) == ("marked", "needs_force")


def test_a_pause_can_be_resumed_after_the_loss_and_stays_so(site):
    configure(site, kind="state").run(*PAUSE)
    store(site).unlink()
    assert site.json("resume", "job", "--yes")["applied"]
    store(site).unlink()
    assert (site.run("run", "job").returncode, worked(site)) == (0, dates(0))


def test_a_forced_rerun_takes_the_marks_place_though_runs_are_numbered_afresh(site):
    configure(site, kind="state")
    for days_ago in (3, 2, 1):
        on_day(site, days_ago, "run", "job")
    site.run(*MARK)
    store(site).unlink()
    site.write(f"fail-{date_of(0)}", "")
    assert (site.run(*FORCED_RERUN).returncode, outcomes(site)[date_of(0)]) == (7, "failed")


def test_a_mark_that_a_rerun_replaced_does_not_come_back(site):
    with_gap(site, 2).write(f"fail-{date_of(1)}", "")
    site.run(*MARK)
    assert site.run(*FORCED_RERUN, "--slot", date_of(1)).returncode == 7
    site.run("run", "job")
    store(site).unlink()
    assert outcomes(site).get(date_of(1)) != "marked"
