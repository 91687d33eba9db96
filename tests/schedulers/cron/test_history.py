import gzip
import os
import socket
import subprocess
import time
from datetime import UTC, datetime

import pytest

from console.host.system import hostname
from console.model.records import Outcome, TimeWindow
from console.schedulers.history import HistoryCache
from console.schedulers.machine import CommandOutput, Machine
from tests.schedulers.hosts import ALICE
from tests.support import at, daily, daily_slot

NOW = at("2027-01-02T12:00:30Z")
HOUR, DAY, FOREVER = 3600, 86400, float("inf")


class HistoryPoller:
    """Installs a crontab, then reads a job's history each time that it is called, as an open console does."""

    def __init__(self, host, crontab="0 * * * * job\n", now=NOW, edited=0):
        os.utime(host.crontab(crontab), (edited, edited))
        self.now = now
        self.entries = host.discover()[0]
        self.cache = HistoryCache(self.entries.values(), host.machine, lambda: self.now)

    def __call__(self, later=0, name="job"):
        """Move the clock on by `later` seconds, refresh, and return the job's history."""
        self.now += later
        self.cache.begin()
        return self.cache.history(self.entries[name], TimeWindow(self.now - DAY))


def journal(host, when, message, pid=5):
    """Add one of cron's lines to the journal."""
    host.log(when, message, SYSLOG_IDENTIFIER="CRON", SYSLOG_FACILITY="9", SYSLOG_PID=str(pid))


def starts(history):
    return [run.started for run in history.reading.items]


def results(history):
    return [(run.outcome, run.exit_code) for run in history.reading.items]


def run_cron(host, options, since=0):
    """Make the host's /proc show a cron that was started with these options."""
    host.write("/proc/1/cmdline", "init")
    host.write("/proc/42/comm", "cron\n")
    host.write("/proc/42/cmdline", "\0".join(["/usr/sbin/cron", *options.split(), ""]))
    os.utime(host.write("/run/crond.pid", "42\n"), (since, since))


def test_a_start_with_no_end_counts_as_ran_rather_than_ok(host):
    journal(host, NOW - 2 * HOUR, "(alice) CMD (job)")
    journal(host, NOW - HOUR, "(bob) CMD (job)")
    journal(host, NOW - HOUR, "(alice) CMD (job two)")
    history = HistoryPoller(host)()
    assert (results(history), history.covered) == ([(Outcome.RAN, None)], ((NOW - 2 * HOUR, FOREVER),))
    assert (history.reading.items[0].origin, history.active) == ("scheduler", None)


@pytest.mark.parametrize(("options", "since", "good"), [("-f -L 7", 0, True), ("-L 7", NOW, False), ("-L 3", 0, False)])
def test_an_end_is_a_success_only_if_a_failure_would_have_been_logged(host, options, since, good):
    run_cron(host, options, since)
    for message, pid in (
        ("(alice) CMD (job)", 61),
        ("(CRON) error (grandchild #61 failed with exit status 3)", 51),
        ("(alice) END (job)", 51),
        ("(alice) CMD (job)", 62),
        ("(CRON) error (grandchild #62 terminated by signal 9)", 52),
        ("(alice) END (job)", 52),
        ("(alice) CMD (job)", 63),
        ("(CRON) error (grandchild #64 terminated by signal 13)", 53),
        ("(alice) END (job)", 53),
    ):
        journal(host, NOW - 100 + len(host.journal), message, pid)
    last = (Outcome.OK, 0) if good else (Outcome.RAN, None)
    assert results(HistoryPoller(host)()) == [(Outcome.FAILED, 3), (Outcome.FAILED, 137), last]


def test_overlapping_runs_are_joined_by_the_pid_in_the_text(host):
    run_cron(host, "-L 15")
    for message in ("CMD ([61] job)", "CMD ([62] job)", "END ([61] job)"):
        journal(host, NOW - 100 + len(host.journal), f"(alice) {message}")
    assert [(run.outcome, run.duration) for run in HistoryPoller(host)().reading.items] == [
        (Outcome.OK, 2),
        (Outcome.RAN, None),
    ]


def test_a_start_whose_process_lives_is_running(host):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        host.write(f"/proc/{job.pid}/stat", "")
        journal(host, time.time() - HOUR, "(alice) CMD (old)", job.pid)
        journal(host, time.time(), "(alice) CMD (job)", job.pid)
        poll = HistoryPoller(host, "0 * * * * job\n0 * * * * old\n", time.time())
        assert (results(poll()), poll().active, poll().pid) == ([(Outcome.RUNNING, None)], True, job.pid)
        assert poll(name="old").active is None
    host.path(f"/proc/{job.pid}/stat").unlink()
    host.path(f"/proc/{job.pid}").rmdir()
    assert (results(poll(3)), poll().active) == ([(Outcome.RAN, None)], None)


def test_an_open_console_asks_only_when_a_slot_has_passed(host):
    journal(host, NOW - 29, "(alice) CMD (job)")
    poll = HistoryPoller(host)
    first = poll()
    host.calls.clear()
    assert all(poll(2) is first for _ in range(1780))
    assert len(host.calls) == 59 and all("--after-cursor=0" in call for call in host.calls)
    journal(host, NOW + 3571, "(alice) CMD (job)")
    assert starts(poll(12)) == [NOW - 29, NOW + 3571]


def test_a_monthly_job_does_not_have_a_month_of_the_others_read(host):
    journal(host, NOW - 70 * DAY, "(CRON) INFO (Running @reboot jobs)")
    journal(host, at("2026-12-05T00:00:01Z"), "(alice) CMD (monthly)")
    for hour in range(100, 0, -1):
        journal(host, NOW - hour * HOUR, "(alice) CMD (job)")
    poll = HistoryPoller(host, "0 * * * * job\n0 0 5 * * monthly\n")
    monthly = poll.cache.history(poll.entries["monthly"], TimeWindow(at("2026-12-04T23:00Z")))
    assert starts(monthly) == [at("2026-12-05T00:00:01Z")] and monthly.covered[0][0] < at("2026-12-05T00:00Z")
    assert len(starts(poll())) == 24 and NOW - 25 * HOUR < poll().covered[0][0] <= NOW - DAY
    assert len(host.calls) == 3 and "monthly" in str(host.calls[-1]) and "job" not in str(host.calls[-1])
    assert len(starts(poll.cache.history(poll.entries["job"], TimeWindow(NOW - 7 * DAY)))) == 100


def test_when_the_journal_stops_answering_nothing_later_is_covered(host):
    journal(host, NOW - 29, "(alice) CMD (job)")
    poll = HistoryPoller(host)
    poll()
    host.answers["journalctl"] = CommandOutput(1, err="Failed to open files: Too many open files\n")
    stale = poll(61)
    assert (starts(stale), stale.covered, stale.reading.report.as_of) == ([NOW - 29], ((NOW - 29, NOW),), NOW)
    assert stale.reading.report.problems == ("Failed to open files: Too many open files",)
    host.answers.clear()
    assert poll(61).covered == ((NOW - 29, FOREVER),)


def test_runs_from_before_a_command_was_reworded_are_not_missed(host):
    journal(host, NOW - 9 * HOUR, "(alice) CMD (same)")
    journal(host, NOW - 9 * HOUR, "(alice) CMD (job --old)")
    journal(host, NOW - 2 * HOUR, "(alice) RELOAD (crontabs/alice)")
    crontab = "0 3 * * * job\n0 3 * * * same\n"
    poll = HistoryPoller(host, crontab, edited=NOW - HOUR)
    assert (poll().covered[0][0], poll(name="same").covered[0][0]) == (NOW - HOUR, NOW - 9 * HOUR)
    host.uid, host.answers["crontab"] = ALICE.uid, CommandOutput(0, crontab)
    assert HistoryPoller(host)().covered[0][0] == NOW - 2 * HOUR


def test_with_no_pids_an_end_is_no_success_while_two_runs_are_open(host):
    run_cron(host, "-L 7")
    failure = "(CRON) error (grandchild #62 failed with exit status 1)"
    for message, pid in (("CMD", 61), ("CMD", 62), ("END", 51), (None, 52), ("END", 52), ("CMD", 63), ("END", 53)):
        journal(host, NOW - 100 + len(host.journal), f"(alice) {message} (job)" if message else failure, pid)
    assert results(HistoryPoller(host)()) == [(Outcome.RAN, None), (Outcome.FAILED, 1), (Outcome.OK, 0)]


def test_no_log_is_unknown_with_the_fix(host):
    history = HistoryPoller(host)()
    assert (history.reading.report.readable, history.covered) == (False, ())
    assert "check that cron and a syslog daemon are running" in history.reading.report.problems[0]
    journal(host, NOW - 29, "(CRON) INFO (pidfile fd = 3)")
    run_cron(host, "-L 0")
    assert "log no starts" in HistoryPoller(host)().reading.report.problems[0]


def test_lines_that_are_logged_alike_each_get_their_own_starts(host):
    for hour in ("01", "02"):
        journal(host, at(f"2027-01-02T{hour}:00:01Z"), "(alice) CMD (job)")
    poll = HistoryPoller(host, "0 1 * * * job\nTO=bob\n0 2 * * * job\n")
    assert [starts(poll(name=name)) for name in poll.entries] == [[at(f"2027-01-02T0{hour}:00:01Z")] for hour in (1, 2)]


def line(when, form="%Y-%m-%dT%H:%M:%S.%f+00:00", source=None, text="CRON[61]: (alice) CMD (job)"):
    return f"{datetime.fromtimestamp(when, UTC):{form}} {source or hostname()} {text}\n"


@pytest.fixture
def syslog(host, monkeypatch):
    host.path("/dev").mkdir()
    monkeypatch.chdir(host.path("/dev"))

    def write(name, text, modified=NOW):
        path = host.write(f"/var/log/{name}", gzip.compress(text.encode()) if name.endswith(".gz") else text)
        os.utime(path, (modified, modified))
        return path

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
        daemon.bind("log")
        write.stop = daemon.close
        yield write


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S.%f+00:00", "%b %e %H:%M:%S"])
def test_rotations_are_read_across_the_new_year_and_no_further_than_a_hole(host, syslog, form):
    syslog("syslog", line(NOW - HOUR, form) + line(NOW - 60, form, source="elsewhere"))
    syslog("syslog.1", line(NOW - 2 * DAY, form) + line(NOW - DAY, form), NOW - DAY)
    syslog("syslog.2.gz", line(NOW - 4 * DAY, form, text="kernel: up") + line(NOW - 3 * DAY, form), NOW - 3 * DAY)
    syslog("syslog.4.gz", line(NOW - 6 * DAY, form), NOW - 6 * DAY)
    history = HistoryPoller(host)()
    assert starts(history) == [NOW - 3 * DAY, NOW - 2 * DAY, NOW - DAY, NOW - HOUR]
    assert history.covered == ((NOW - 4 * DAY, FOREVER),)


def test_a_damaged_rotation_ends_what_is_covered(host, syslog):
    syslog("syslog", line(NOW - HOUR))
    damaged = syslog("syslog.1.gz", line(NOW - 3 * DAY) * 500)
    damaged.write_bytes(damaged.read_bytes()[:-12])
    assert HistoryPoller(host)().covered == ((NOW - HOUR, FOREVER),)


def test_the_repeated_hour_in_a_log_with_no_zone(host, syslog):
    host.timezone, now = "Europe/Berlin", at("2027-10-31T03:00Z")
    times = ("02:00:01", "02:30:01", "02:00:01", "02:30:01")
    syslog("cron", "".join(f"Oct 31 {clock} web CROND[7]: (alice) CMD (job)\n" for clock in times), now)
    assert starts(HistoryPoller(host, now=now)()) == [at("2027-10-31T00:00:01Z") + 1800 * step for step in range(4)]


def test_a_file_is_followed_through_half_lines_and_rotation(host, syslog):
    path = syslog("syslog", line(NOW - HOUR) + line(NOW)[:-9])
    poll = HistoryPoller(host)
    assert starts(poll()) == [NOW - HOUR]
    with path.open("a") as file:
        file.write(line(NOW)[-9:])
    assert starts(poll(2)) == [NOW - HOUR, NOW]
    path.rename(f"{path}.1")
    syslog("syslog", line(NOW + 3))
    assert starts(poll(2)) == [NOW - HOUR, NOW, NOW + 3]


def test_a_file_that_nothing_writes_or_that_may_lack_lines_proves_no_miss(host, syslog):
    syslog("syslog", line(NOW - 5 * HOUR), NOW - 4 * HOUR)
    syslog.stop()
    assert HistoryPoller(host)().covered == ((NOW - 5 * HOUR, NOW - 4 * HOUR),)
    host.write("/run/systemd/journal/socket", "")
    history = HistoryPoller(host)()
    assert (starts(history), history.covered) == ([NOW - 5 * HOUR], ())


@pytest.mark.parametrize(
    ("table", "row_after", "kinds"),
    [
        ('ledger = "runs.jsonl"', None, ["unknown"]),
        ('ledger = "runs.jsonl"', 40, []),
        ('done_when = { file = "{date}.sql" }', None, ["mismatch"]),
        ("", None, []),
    ],
)
def test_a_start_whose_record_or_output_never_came_needs_attention(host, site, monkeypatch, table, row_after, kinds):
    slot = daily_slot()
    os.utime(host.crontab(f"{daily()} job\n", "root"), (0, 0))
    for start in (slot - DAY, slot):
        journal(host, start, "(root) CMD (job)")
    times = [slot - DAY + 40] + ([slot + row_after] if row_after else [])
    site.write_lines("runs.jsonl", [{"ts": each, "status": "ok"} for each in times])
    monkeypatch.setattr(Machine.__init__, "__defaults__", (str(host.root),))
    monkeypatch.setitem(Machine.__init__.__kwdefaults__, "run", host.run)
    monkeypatch.setitem(Machine.__init__.__kwdefaults__, "uid", 0)
    report = site.configure(f'[jobs.job]\nscheduler = "cron:job"\nuser = "{os.geteuid()}"\n{table}').report()
    assert [finding.kind for finding in report.findings if finding.open] == kinds
