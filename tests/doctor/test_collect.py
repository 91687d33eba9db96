import subprocess
import time

import pytest

from console.config.reader import read_config
from console.doctor.collect import find_setup_problems
from console.model.scheduler import HARDENING_CHECKS
from console.model.states import State
from console.model.verdict import HostReport, JobReport
from console.schedulers.find import EntryFinder
from console.schedulers.machine import run_query
from tests.schedulers.hosts import Host, problems_text


class DoctorHost:
    """A host to run the doctor on. Its jobs run as alice, whose home is the test's folder."""

    def __init__(self, folder, cron="debian"):
        self.folder = folder
        self.host = Host(folder, cron=cron)
        self.host.write("/job", "#!/bin/sh\n", 0o755)

    def cron(self, command="./job", settings="", when="0 8 * * *"):
        self.host.crontab(f"HOME={self.folder}\n{settings}\n{when} {command}\n")

    def problems(self, table='scheduler = "cron:job"', top=""):
        """Run the doctor on a config with this table for the job, and `top` above it."""
        path = self.host.write("/config.toml", f'state_dir = "state"\n{top}\n[jobs.job]\n{table}\n', 0o600)
        machine = self.host.machine
        machine.run = lambda argv, env, uid: (
            run_query(argv, env, None) if argv[0] == "git" else self.host.run(argv, env, uid)
        )
        finder = EntryFinder(machine)
        config = read_config(str(path), entries=finder)
        board = HostReport(time.time(), 0, "web", "UTC", tuple(JobReport(job, State.NEW, "") for job in config.jobs))
        return find_setup_problems(config, board, machine=machine)

    def faults(self, *config):
        return problems_text(problem for problem in self.problems(*config) if problem.severity == "fault")


@pytest.fixture
def doctor(tmp_path):
    return DoctorHost(tmp_path)


def test_a_sound_job_gets_only_advice_and_faults_come_first(doctor):
    doctor.cron()
    assert [(each.check, each.severity) for each in doctor.problems()] == [
        (check, "advice") for check in HARDENING_CHECKS
    ]
    assert doctor.problems('scheduler = "cron:job"\nrequires_env = ["MODE"]')[0].check == "requires-env"


def test_a_variable_that_the_shell_has_and_cron_does_not(doctor, monkeypatch):
    monkeypatch.setenv("MODE", "live")
    table = 'scheduler = "cron:job"\nrequires_env = ["MODE"]\nenv = { MODE = "only for reruns" }'
    doctor.cron()
    assert doctor.faults(table) == (
        "MODE (requires_env) is not set when cron starts the job, though your shell has it"
        " -> Above /var/spool/cron/crontabs/alice:3, add MODE=..."
    )
    doctor.host.write("/vars", "export MODE=live\n")
    for command in ("MODE=live ./job", "export MODE=live; ./job", ". ./vars && ./job", "bash -lc ./job"):
        doctor.cron(command)
        assert doctor.faults(table) == ""
    doctor.cron(settings="MODE=live")
    assert doctor.faults(table) == ""


def test_a_program_that_the_shell_has_and_cron_does_not(doctor, monkeypatch):
    tool = doctor.host.write("/tools/publish-it", "", 0o755)
    monkeypatch.setenv("PATH", str(tool.parent))
    for command, table in (("./job", 'requires_commands = ["publish-it"]'), ("./job && nice publish-it", "")):
        doctor.cron(command)
        assert doctor.faults(f'scheduler = "cron:job"\n{table}') == (
            f"publish-it is not on the job's PATH (/usr/bin:/bin); your shell finds {tool}"
            f" -> Above /var/spool/cron/crontabs/alice:3, add PATH=/usr/bin:/bin:{tool.parent}"
        )
    for command in ("PATH=$PATH:$HOME/tools publish-it job", "command -v publish-it && publish-it job"):
        doctor.cron(command)
        assert doctor.faults() == ""


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("./job; ./gone", "gone does not exist"),
        ("./job | ./plain", "chmod +x"),
        ("cd away && echo job", "away does not exist"),
    ],
)
def test_missing_folders_and_programs_are_reported(doctor, command, expected):
    doctor.host.write("/plain", "")
    doctor.cron(command)
    assert expected in doctor.faults()


def test_a_dotenv_reaches_the_job_only_through_the_wrapper(doctor):
    doctor.host.write("/.env", "API_KEY=abcdef123456\nMODE=live\n", 0o600)
    doctor.cron()
    assert "the job never gets API_KEY, MODE" in problems_text(doctor.problems()) and doctor.faults() == ""
    table = 'scheduler = "cron:job"\nenv_file = ".env"\nrequires_env = ["API_KEY"]\ncommand = "./job"'
    faults = doctor.faults(table)
    assert (
        "API_KEY (requires_env) is not set" in faults and "never gets MODE -> Begin the command with: set -a" in faults
    )
    assert "abcdef123456" not in faults
    doctor.cron(f"{doctor.host.write('/runroll', '', 0o755)} run job")
    assert doctor.faults(table) == ""


def test_the_old_line_left_beside_the_wrapped_one(doctor):
    doctor.cron(f"./job\n0 8 * * * {doctor.host.write('/runroll', '', 0o755)} run job")
    assert "alice:3 starts it directly, and /var/spool/cron/crontabs/alice:4" in doctor.faults(
        'scheduler = "cron:./job"'
    )


def test_a_config_is_compared_with_the_line_that_wraps_it_even_if_unlinked(doctor):
    doctor.cron(f"{doctor.host.write('/runroll', '', 0o755)} run job")
    faults = doctor.faults('command = "./job"\ntimezone = "UTC"\nschedule = "0 9 * * *"')
    assert "the config says At 09:00 every day (UTC), but /var/spool/cron/crontabs/alice:3 says At 08:00" in faults


def test_entries_that_will_not_fire(doctor):
    doctor.cron(settings="EMPTY=")
    assert doctor.faults().startswith("cron ignores all of /var/spool/cron/crontabs/alice: line 2")
    doctor.cron()
    doctor.host.write("/proc/1/cmdline", "init")
    assert doctor.faults().startswith("cron is not running")
    doctor.host.timer("off", on=False)
    assert doctor.faults('scheduler = "systemd:off"').endswith("will not fire -> systemctl enable --now off.timer")


def test_secrets_that_others_can_read_or_git_tracks(doctor):
    doctor.cron()
    hook = doctor.host.write("/hook", "https://example.test/abcdefghijklmnopqrstuvwxyz\n", 0o644)
    doctor.host.write("/.env", "DB_PASSWORD=abcdef123456\n", 0o600)
    top = '[alerts]\nsilence = { url = { file = "hook" } }\nfailure = { url = { file = "hook" } }'
    assert (
        doctor.faults('scheduler = "cron:job"', top)
        == f"/hook holds a webhook's URL, and every user can read it -> chmod o-rwx /{hook.name}"
    )
    assert "silence and failure go to one route" in problems_text(doctor.problems('scheduler = "cron:job"', top))
    subprocess.run("git init -q && git add .env", shell=True, cwd=doctor.folder, check=True)
    assert doctor.faults().startswith("/.env holds DB_PASSWORD, and git tracks it")


def test_the_fix_for_a_secret_in_a_unit_is_an_environment_file(doctor):
    doctor.host.timer("a", service="Environment=API_TOKEN=abcdef123456\nExecStart=/bin/true")
    assert doctor.faults('scheduler = "systemd:a"') == (
        "/etc/systemd/system/a.service holds API_TOKEN, and every user can read it"
        " -> Move it to an EnvironmentFile= of mode 600."
    )


def test_cron_in_a_folder_that_macos_protects(tmp_path):
    doctor = DoctorHost(tmp_path, "macos")
    doctor.host.write("/usr/lib/cron/tabs/alice", "@daily echo job > ~/Documents/out\n", 0o600)
    assert "macOS keeps cron out of ~/Documents" in doctor.faults()
