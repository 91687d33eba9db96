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
