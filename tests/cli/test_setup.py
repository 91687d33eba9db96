"""`discover`, `init`, `doctor` and `generate`, on a host whose schedulers are in a folder."""

import json
import tomllib

import pytest
from click.testing import CliRunner

from console.cli.main import runroll
from console.config.load import load_config
from console.schedulers import find, history
from console.schedulers.machine import CommandOutput
from tests.schedulers.hosts import ALICE, Host


@pytest.fixture
def host(tmp_path, monkeypatch):
    host = Host(tmp_path)
    for module in ("console.cli.setup", "console.doctor.collect", find.__name__, history.__name__):
        monkeypatch.setattr(f"{module}.Machine", lambda: host.machine)
    monkeypatch.setattr("gc.disable", lambda: None)
    return host


def run(host, *arguments):
    return CliRunner().invoke(runroll, ["--config", str(host.path("/new/config.toml")), *map(str, arguments)])


def test_discover_named_files(host):
    crontab = host.write("/app/crontab", "API_TOKEN=abcdef123456\n0 8 * * 1,3 /opt/send --to abcdef123456\n")
    dropped = host.write("/app/cron.d/sync.sh", "@daily deploy /opt/sync\n")
    done = run(
        host, "discover", crontab, dropped, host.write("/app/bad.plist", "x"), "--json", "--at", "2027-01-04T08:00:00Z"
    )
    document = json.loads(done.stdout)
    send, sync = document["jobs"]
    assert {key: send[key] for key in ("name", "scheduler", "schedule", "command", "user", "enabled", "next_slot")} == {
        "name": "send",
        "scheduler": "cron:/opt/send",
        "schedule": ["0 8 * * 1,3"],
        "command": "/opt/send --to ***",
        "user": "root",
        "enabled": True,
        "next_slot": "2027-01-06T08:00:00Z",
    }
    assert (sync["user"], sync["enabled"], sync["next_slot"]) == ("deploy", False, None)
    assert [problem["check"] for problem in document["problems"]] == ["ignored", "not-read"]
    assert (done.exit_code, document["version"], run(host, "discover", crontab).exit_code) == (1, 1, 0)


def test_discover_only_counts_disabled_jobs_and_says_what_it_could_not_read(host):
    host.timer("on")
    host.timer("off", "OnCalender=daily", on=False)
    host.uid = ALICE.uid
    host.answers["crontab"] = CommandOutput(1, err="no crontab for alice")
    done = run(host, "discover")
    assert done.exit_code == 0 and "At 00:00 every day" in done.stdout and "\noff " not in done.stdout
    assert (
        "1 disabled job" in done.stdout and "other users' own crontabs, timers and agents were not read" in done.stdout
    )
    assert "did you mean OnCalendar?" in run(host, "discover", "--all").stdout


def test_init_writes_a_config_that_loads_and_never_overwrites_it(host):
    host.crontab('@daily echo "a\\b" --password hunter2hunter2\n@daily echo other\n@daily "\x1b]0;x\a"\n', "root")
    host.timer("a.b", service="ExecStart=/bin/true\nUser=ghost")
    assert run(host, "--readonly", "init").exit_code == 3 and not host.path("/new").exists()
    assert "with 4 jobs" in run(host, "init").stdout
    text = host.path("/new/config.toml").read_text()
    assert tomllib.loads(text)["jobs"]["a.b"] == {"scheduler": "systemd:a.b.timer"}
    assert tomllib.loads(text)["jobs"]["echo-other"] == {"scheduler": "cron:echo other", "user": "root"}
    assert "hunter2" not in text and "\x1b" not in text and run(host, "init", "--print").stdout == text
    assert run(host, "init").exit_code == 3 and host.path("/new/config.toml").read_text() == text
    assert [job.discovered for job in load_config(str(host.path("/new/config.toml"))).jobs] == [False] * 4


def test_only_faults_set_the_doctors_exit_code(host):
    jobs = "".join(f'[jobs.{name}]\ncommand = "true"\nschedule = "0 12 * * *"\n' for name in "ab")
    host.write("/new/config.toml", f'state_dir = "state"\n{jobs}requires_env = ["ABSENT"]\n')
    everything, one = run(host, "doctor"), run(host, "doctor", "a")
    assert (everything.exit_code, one.exit_code) == (1, 0)
    assert everything.stdout.startswith("Faults:\n✗ b: ABSENT") and "  a  lock, safety, timeout" in everything.stdout
    assert 'fix: timeout = "1h"' in one.stdout
    first = json.loads(run(host, "doctor", "--json").stdout)["problems"][0]
    assert list(first) == ["job", "check", "severity", "message", "fix"] and first["job"] == "b"


def test_generate_prints_the_entry_alone(host):
    path = host.write("/new/config.toml", '[jobs.a]\ncommand = "true"\nschedule = "0 8 * * *"\ntimezone = "UTC"\n')
    job, boot = run(host, "generate", "a", "--for", "cron").stdout.splitlines()
    assert job.startswith("0 8 * * * /") and job.endswith(f" --config {path} run a")
    assert boot.startswith("@reboot /") and boot.endswith(" catchup")
    timer = run(host, "generate", "a", "--for", "systemd", "--part", "timer")
    assert timer.stdout.startswith("[Unit]") and "[Service]" not in timer.stdout and "enable --now" in timer.stderr
