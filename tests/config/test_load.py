import os
import pwd
import tempfile
from pathlib import Path

import pytest

from console.config.load import load_config
from console.config.reader import find_config
from console.model.errors import ConfigError
from tests.support import at


def mistakes(site, jobs, top=""):
    with pytest.raises(ConfigError) as raised:
        site.configure(jobs, top).config()
    return [problem.removeprefix(f"{site.path}: ") for problem in raised.value.problems]


def test_the_example_loads_and_names_no_outside_service(site):
    site.write("config.toml", (Path(__file__).parents[2] / "config.example.toml").read_text())
    config = site.config()
    assert [job.name for job in config.jobs] == ["backup", "mail-relay", "export", "blog", "mail-worker"]
    assert not (config.monitor or config.silence or config.failure or any(job.ping_url for job in config.jobs))


def test_every_mistake_is_reported_at_once_with_the_nearest_spelling(site):
    jobs = '[jobs.a]\nshedule = "@daily"\ngrace = 5\nsafety = "idempotant"\nledger = { path = "x", fields = { strat = "t" } }'
    assert mistakes(
        site, jobs + '\n[jobs.b]\nschedule = "0 0 0 * * *"\ntimezone = "europe/berlin"', 'windw = "1d"'
    ) == [
        "windw: unknown key; did you mean window?",
        "jobs.a.shedule: unknown key; did you mean schedule?",
        "jobs.a.grace = 5: not a duration; write it like 90s, 5m, 1h30m or 2d",
        'jobs.a.safety = "idempotant": must be one of idempotent, guarded, atomic, none; did you mean idempotent?',
        "jobs.a.ledger.fields.strat: unknown key; did you mean start?",
        'jobs.b.schedule = "0 0 0 * * *": cron has five fields, not 6; other forms are @daily, every 15m and oncalendar:',
        'jobs.b.timezone = "europe/berlin": not a time zone; did you mean Europe/Berlin?',
    ]


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ('ping_url = "https://example.com/very-private"', "is a credential"),
        ('run_key = "always"', "only ever run once"),
        ('done_when = { file = "{dat}.html" }', "did you mean date?"),
        ('done_when = { file = "a", command = "b" }', "exactly one"),
        ('command = "a"\nsteps = [{ name = "s", command = "b" }]', "one or the other"),
        ('steps = [{ name = "s", command = "b" }, { name = "t" }]', "every step"),
        ('steps = [{ name = "s" }, { name = "s" }]', "same name"),
        ('user = "no-such-user"', "no such user"),
        ('ledger = { path = "x", pattern = "(" }', "not a regular expression"),
        ('ledger = { format = "csv" }', "needs path"),
        ('[jobs."../up"]', "a name has"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(site, job, expected):
    (mistake,) = mistakes(site, f"[jobs.job]\n{job}")
    assert expected in mistake
    assert "very-private" not in mistake


def test_paths_start_at_the_config_and_the_users_real_home(site, monkeypatch):
    monkeypatch.setenv("HOME", "/elsewhere")
    job = (
        site.configure('[jobs.job]\nledger = "a/runs.db"\nlogs = "~/x.log"\ntype = "moment"\nsince = 2027-01-04')
        .config()
        .job("job")
    )
    assert (job.ledger[0].path, job.cwd) == (str(site.folder / "a/runs.db"), str(site.folder))
    assert job.logs == (os.path.join(pwd.getpwuid(os.geteuid()).pw_dir, "x.log"),)
    assert (job.on_missed, job.since) == ("skip", at("2027-01-04T00:00Z"))


def test_a_config_saved_on_windows_reads_the_same(site):
    clean = site.configure('[jobs.job]\nschedule = "@daily"\nsafety = "none"').config()
    site.path.write_bytes(b"\xef\xbb\xbf" + site.path.read_bytes().replace(b"\n", b"\r\n").replace(b"none", b"None"))
    assert site.config() == clean


def test_a_config_that_anyone_may_write_is_refused(site):
    site.configure("").path.chmod(0o666)
    done = site.run("status")
    assert (done.returncode, "anyone may write" in done.stderr) == (2, True)


def test_the_current_folder_is_never_searched(site, monkeypatch):
    monkeypatch.chdir(site.configure("").folder)
    monkeypatch.setenv("HOME", str(site.folder))
    assert find_config(None) != str(site.path)


def test_a_mistake_in_one_job_does_not_stop_another_from_running(site):
    site.configure('[jobs.job]\ncommand = "true"\n[jobs.other]\nshedule = "x"')
    assert [job.name for job in load_config(str(site.path), only="job").jobs] == ["job"]


def test_the_viewers_zone_does_not_change_a_jobs_zone(site):
    site.write("config.toml", 'state_dir = "state"\n[jobs.job]\nschedule = "0 9 * * *"')
    zones = {
        site.json("show", "job", env={**os.environ, "TZ": zone})["timezone"]
        for zone in ("America/Chicago", "Asia/Tokyo")
    }
    assert len(zones) == 1


def test_a_service_account_with_no_home_keeps_its_state_under_var_lib(site):
    site.write("config.toml", '[jobs.job]\nuser = "nobody"')
    assert site.config().job("job").state_dir == "/var/lib/runroll/nobody"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act for another user")
def test_root_makes_the_state_folder_that_a_service_account_could_not(site):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        site.write("config.toml", f'state_dir = "{folder}/lib/{{user}}"\n[jobs.job]\nuser = "nobody"')
        assert site.run("ack", "job", "--for", "1h").returncode == 0
        made = os.stat(f"{folder}/lib/nobody")
        assert (made.st_uid, made.st_mode & 0o777) == (pwd.getpwnam("nobody").pw_uid, 0o700)
        assert site.report().muted_until
