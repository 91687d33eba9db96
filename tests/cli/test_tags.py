"""A job's description, owner, runbook and tags, and `--tag`, through the real command."""

import pytest

from console.cli.session import Session
from console.cli.tags import chosen_job_names
from console.model.errors import UsageError

JOBS = """
[jobs.dump]
command = "true"
tags = ["DB", "nightly"]
[jobs.site]
command = "false"
tags = "web"
[jobs.plain]
command = "true"
"""


def names(site, *arguments):
    return sorted(job["name"] for job in site.json("status", *arguments)["jobs"])


def test_status_shows_the_jobs_that_have_any_of_the_tags_and_exits_by_them(site):
    site.configure(JOBS).run("run", "site")
    assert names(site, "--tag", "Db") == ["dump"]
    assert names(site, "--tag", "db,web") == names(site, "--tag", "db", "--tag", "web") == ["dump", "site"]
    assert [site.run("status", "--tag", tag).returncode for tag in ("db", "web")] == [0, 1]


@pytest.mark.parametrize(
    ("tag", "says"), [("nighty", "did you mean nightly?"), ("x", "db, nightly, web"), ("", "empty")]
)
def test_an_unknown_tag_is_an_error_and_never_a_calm_board(site, tag, says):
    done = site.configure(JOBS).run("status", "--tag", tag)
    assert (done.returncode, done.stdout) == (2, "")
    assert says in done.stderr


def test_a_job_that_cannot_be_made_is_not_hidden_by_a_tag(site):
    site.configure(JOBS + '[jobs.slip]\ntag = "db"\n[jobs.other]\ntags = "etl"\ngrace = 5')
    assert names(site, "--tag", "db") == ["dump", "other", "slip"]
    assert names(site, "--tag", "etl") == ["other", "slip"]


def test_a_tag_with_a_comma_says_how_to_write_several(site):
    done = site.configure('[jobs.job]\ntags = "db, web"').run("status")
    assert done.returncode == 2
    assert '["db", "nightly"]' in done.stderr


def test_an_action_takes_each_named_or_tagged_job_once(site):
    config = site.configure(JOBS).config()
    assert chosen_job_names(Session(None), config, ["plain", "dump"], ["db", "web"]) == ["plain", "dump", "site"]
    with pytest.raises(UsageError):
        chosen_job_names(Session(None), config, ["plain"], ["nothing"])
