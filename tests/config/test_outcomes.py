"""A bad value for a key about runs, their output or their order is an error that says how to write it."""

import pytest

from console.model.errors import ConfigError


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("exit_codes = [0, 24]", "like { ok = [0, 24]"),
        ('exit_codes = { ok = ["24"] }', "without quotes, like ok = [0, 24]"),
        ("exit_codes = { ok = [256] }", "from 0 to 255"),
        ("exit_codes = { skiped = [75] }", "did you mean skipped?"),
        ("exit_codes = { ok = [3], permanent = [3] }", "3 is listed under ok and permanent; keep one"),
        ("exit_codes = { permanent = [0] }", "0 always means ok"),
        ("retries = 2", 'declare its safety, like safety = "idempotent"'),
        ("retries = -1", "like retries = 3"),
        ('retry_delay = "soon"', "5m"),
        ("after = 3", 'like ["extract"]'),
        ('after = ["jop"]', "there is no job called jop in this file; did you mean job?"),
        ('after = ["job"]', "a circle, in which no job could ever run: job after job"),
        ("expect = 5", "like { min_items = 1"),
        ("expect = { min_item = 1 }", "did you mean min_items?"),
        ("expect = { min_items = -1 }", "must be 0 or more"),
        ('expect = { max_wait = "soon" }', "5m"),
        ('expect = { min_duration = "2h", max_duration = "1h" }', "every run would be suspect"),
        ("expect = { max_failed = 0 }", 'add queue = "PATH"'),
        ('done_when = { file = "x", min_size = "big" }', "write it like 500KB"),
        ('done_when = { file = "x", fresh = "yes" }', "true or false"),
        ('done_when = { command = "true", fresh = true }', "are about a file, like"),
    ],
)
def test_a_bad_value_says_how_to_write_it(site, line, advice):
    with pytest.raises(ConfigError) as error:
        site.configure(f'[jobs.job]\ncommand = "true"\n{line}').config()
    assert advice in str(error.value)


def test_a_default_limit_on_queues_passes_over_a_job_with_none(site):
    assert site.configure('expect = { max_failed = 0 }\n[jobs.job]\ncommand = "true"').report().state == "new"


def test_retries_name_the_step_that_is_not_safe(site):
    steps = '[{ name = "a", command = "true", safety = "atomic" }, { name = "mail", command = "true" }]'
    done = site.configure(f"[jobs.job]\nretries = 1\nsteps = {steps}").run("run", "job")
    assert (done.returncode, "step mail again" in done.stderr, "safety" in done.stderr) == (2, True, True)


def test_a_circle_spoils_only_its_jobs_and_blocks_those_behind_it(site):
    after = {"a": "c", "b": "a", "c": "b", "behind": "c"}
    tables = [f'[jobs.{name}]\ncommand = "touch ran"\nafter = "{earlier}"' for name, earlier in after.items()]
    site.configure("\n".join([*tables, '[jobs.other]\ncommand = "true"']))
    assert "a after c after b after a" in site.run("run", "a").stderr
    assert [site.run("run", name).returncode for name in ("b", "behind", "other")] == [2, 3, 0]
    assert not (site.folder / "ran").exists()
    assert site.run("status").returncode == 2
