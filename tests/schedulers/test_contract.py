"""What every scheduler in the registry must do, and what it takes to add one."""

import getpass
import json
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple, get_args

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from console.cli.main import runroll
from console.doctor.timing import entry_problems
from console.model.errors import EntryGoneError
from console.model.job import Job
from console.model.records import TimeWindow
from console.model.registry import UnknownNameError
from console.model.scheduler import GENERATED_PARTS, SchedulerEntry, SchedulerVerb, command_line
from console.schedule.schedule import parse_schedule
from console.schedulers import manager
from console.schedulers.entries import Discovery, complete_entry
from console.schedulers.find import EntryFinder
from console.schedulers.history import HistoryCache
from console.schedulers.history_reader import schedule_of
from console.schedulers.protocol import JournalQuery, Scheduler, SchedulerTraits
from console.schedulers.registry import SCHEDULERS, scheduler_for
from console.schedulers.wrapped_job import WrappedJob
from tests.schedulers.hosts import Host
from tests.support import at

NOW = at("2027-02-04T12:00Z")


class Sample(NamedTuple):
    """How to give a host one job, `backup`, which runs /opt/backup each day."""

    install: Callable[[Host], object]
    cron: str = "debian"  # "macos" makes the host a Mac
    schedule: str = "0 8 * * *"
    user: str = "alice"  # of a generated entry
    imports: tuple[str, ...] = ()  # the other schedulers whose code it shares

    @property
    def next_slot(self):
        return parse_schedule((self.schedule,), "UTC").next(NOW)


def install_anacron(host):
    host.write("/usr/sbin/anacron", "")
    host.write("/etc/anacrontab", "1 5 backup /opt/backup\n")


SAMPLES = {
    "cron": Sample(lambda host: host.write("/etc/cron.d/backup", "0 8 * * * root /opt/backup\n")),
    "systemd": Sample(lambda host: host.timer("backup", "OnCalendar=08:00", "ExecStart=/opt/backup")),
    "launchd": Sample(
        lambda host: host.plist("local.backup", Program="/opt/backup", StartCalendarInterval={"Hour": 8, "Minute": 0}),
        cron="macos",
    ),
    "anacron": Sample(install_anacron, schedule="0 0 * * *", user="root", imports=("cron",)),
}


@pytest.fixture(params=list(SCHEDULERS))
def name(request):
    return request.param


@pytest.fixture
def host(name, tmp_path):
    assert name in SAMPLES, f"add a sample of {name} to SAMPLES"
    host = Host(tmp_path, cron=SAMPLES[name].cron)
    SAMPLES[name].install(host)
    return host


@pytest.fixture
def scheduler(name, host):
    return SCHEDULERS.load(name)(host.machine)


@pytest.fixture
def entry(host):
    return host.only()


def test_the_samples_are_those_of_the_registry():
    assert set(SAMPLES) == set(SCHEDULERS)


def test_it_discovers_the_sample(name, scheduler, entry):
    assert scheduler.discover().entries == [entry]
    assert (entry.name, entry.kind, entry.user, entry.enabled, entry.installed) == ("backup", name, "root", True, True)
    assert command_line(entry.command) == "/opt/backup" and "PATH" in dict(entry.env)
    assert schedule_of(entry).next(NOW) == SAMPLES[name].next_slot
    assert entry_problems(entry, NOW) == []


def test_it_finds_nothing_on_a_bare_host(name, tmp_path):
    bare = Host(tmp_path, cron=SAMPLES[name].cron)
    assert SCHEDULERS.load(name)(bare.machine).discover() == ([], [])


def test_an_entrys_ref_resolves_to_it(name, scheduler, host, entry):
    assert entry.ref.startswith(f"{name}:") and scheduler.traits.ref_form.startswith(f"{name}:")
    assert host.resolve(entry.ref) == entry


def test_a_ref_that_selects_nothing_is_gone(name, host):
    with pytest.raises(EntryGoneError):
        host.resolve(f"{name}:no-such-job")


def test_with_no_log_the_history_covers_nothing_and_says_why(host, entry):
    host.write("/var/spool/anacron", "")  # no folder, so anacron's stamps can't be read either
    history = HistoryCache([entry], host.machine, clock=lambda: NOW).history(entry, TimeWindow(NOW - 86400))
    assert (history.reading.items, history.covered) == ((), ())
    assert history.reading.report.problems


@pytest.mark.parametrize("verb", get_args(SchedulerVerb))
def test_only_an_installed_entry_with_a_manager_has_a_command(scheduler, entry, verb):
    command = scheduler.command(entry, verb)
    assert (command is not None) == entry.has_manager
    assert command is None or entry.unit in command[-1]
    assert scheduler.command(replace(entry, installed=False), verb) is None


def test_it_can_print_a_jobs_output_if_it_keeps_any(scheduler, entry):
    assert (scheduler.journal_command(entry, JournalQuery()) is not None) == scheduler.traits.keeps_output


def test_it_passes_a_sound_job_and_has_advice_for_the_doctor(scheduler, host, entry):
    job = Job("backup", scheduler=entry)
    assert [*scheduler.check(entry, NOW), *scheduler.check_job(job, entry), *scheduler.check_daemon([entry])] == []
    assert any("/opt/backup" in host.path(path).read_text() for path in scheduler.source_files(entry))
    assert "MODE" in scheduler.how_to_set_variable(entry, "MODE", "live")
    assert scheduler.how_to_enable(entry) and scheduler.how_to_load_env_file(job, entry, "/srv/.env")


def test_what_it_generates_is_found_by_the_ref_that_it_gives(name, scheduler, host):
    sample = SAMPLES[name]
    job = WrappedJob("blog", ("/bin/runroll",), {}, "alice", "/home/alice", True, (sample.schedule,), "UTC", True)
    generated = scheduler.generate(job)
    assert tuple(file.part for file in generated.files) == scheduler.traits.generated_parts
    assert set(scheduler.traits.generated_parts) <= set(GENERATED_PARTS)
    for file in generated.files:
        if file.part != "boot":
            host.write(file.path, file.text)
    installed = host.resolve(generated.ref)
    assert (installed.wraps, installed.user, schedule_of(installed).next(NOW)) == (
        "blog",
        sample.user,
        sample.next_slot,
    )
    assert scheduler.is_system_entry(installed)


RUN_THEN_LIST_MODULES = """
import atexit, sys
from console.schedulers.machine import NOT_RUN, CommandOutput, Machine
Machine.__init__.__defaults__ = (sys.argv.pop(1),)
Machine.__init__.__kwdefaults__["run"] = lambda *_: CommandOutput(NOT_RUN)
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from console.cli.main import main
main()
"""


def _package_of(registry_path):
    """Return `console.schedulers.cron` for `console.schedulers.cron.scheduler:CronScheduler`."""
    return registry_path.partition(":")[0].removesuffix(".scheduler")


def imported_schedulers(host, config_text, *command):
    """Run runroll on the host with this config, and return the names of the schedulers that it imported."""
    config = host.write("/config.toml", f'state_dir = "{host.root}/state"\n{config_text}')
    argv = [sys.executable, "-c", RUN_THEN_LIST_MODULES, host.root, "--config", config, *command]
    modules = subprocess.run(argv, capture_output=True, text=True).stderr.split()
    return [name for name, path in SCHEDULERS.paths.items() if _package_of(path) in modules]


@pytest.mark.parametrize("command", [("status",), ("run", "backup")])
def test_status_and_run_import_only_the_scheduler_in_use(name, host, entry, command):
    job = f'scheduler = "{entry.ref}"\ncommand = "true"\nuser = "{getpass.getuser()}"\ncwd = "/"\n'
    assert imported_schedulers(host, f"discover = false\n[jobs.backup]\n{job}", *command) == [
        *SAMPLES[name].imports,
        name,
    ]


def test_discovery_does_not_import_a_scheduler_that_the_host_cannot_have(tmp_path):
    imported = imported_schedulers(Host(tmp_path), "discover = true\n", "status")
    assert "cron" in imported and ("launchd" in imported) != ("systemd" in imported)


def test_an_unknown_scheduler_is_an_error(tmp_path):
    entry = SchedulerEntry("backup", "fcron", "fcron:backup", unit="backup")
    machine = Host(tmp_path).machine
    for use in (scheduler_for, manager.stop_command, lambda _: HistoryCache([], machine).history(entry, TimeWindow(0))):
        with pytest.raises(UnknownNameError, match="no scheduler called fcron"):
            use(entry)
    with pytest.raises(ValueError, match="write cron:<text in its command>, systemd:NAME"):
        EntryFinder(machine).resolve(entry.ref, "/")


class NightlyScheduler(Scheduler):
    """A scheduler that runs each script in /etc/nightly at midnight."""

    traits = SchedulerTraits(ref_form="nightly:SCRIPT")

    def discover(self):
        return Discovery([self.resolve(script, "/") for script in self.machine.list_folder("/etc/nightly")], [])

    def resolve(self, selector, folder):
        path = f"/etc/nightly/{selector}"
        return complete_entry(SchedulerEntry("", "nightly", f"nightly:{selector}", path, ("@daily",), command=path))

    def history(self, entries):
        raise AssertionError("discovery reads no history")

    def generate(self, job):
        raise ValueError("it has no entries to write")


def test_a_scheduler_registered_in_one_line_shows_up_in_discover(tmp_path, monkeypatch):
    monkeypatch.setitem(SCHEDULERS.paths, "nightly", f"{__name__}:NightlyScheduler")
    host = Host(tmp_path)
    host.write("/etc/nightly/rotate.sh", "")
    monkeypatch.setattr("console.cli.setup.Machine", lambda: host.machine)
    monkeypatch.setattr("gc.disable", lambda: None)
    (job,) = json.loads(CliRunner().invoke(runroll, ["discover", "--json"]).stdout)["jobs"]
    assert (job["name"], job["kind"], job["scheduler"]) == ("rotate", "nightly", "nightly:rotate.sh")
    assert host.resolve("nightly:rotate.sh") == host.only()
