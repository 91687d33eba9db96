"""Other distributions' crons and run-parts, as files on a stand-in host."""

import os

import pytest

from console.model.records import Outcome, TimeWindow
from console.schedulers.cron.scheduler import CronScheduler
from console.schedulers.history import HistoryCache
from console.schedulers.machine import CommandOutput
from tests.schedulers.hosts import Host, problems_text
from tests.support import at

NOW = at("2027-02-04T12:00Z")
LINE = "0 3 * * * /opt/backup\n"


def start(host, pid, *argv, environ="", depth=1):
    """Show a process in the host's /proc."""
    files = {"comm": f"{argv[0]}\n", "cmdline": "\0".join(argv) + "\0", "environ": environ}
    for name, text in (files | {"status": "NSpid:" + "\t7" * depth + "\n"}).items():
        host.write(f"/proc/{pid}/{name}", text)
    host.write("/proc/self/status", "NSpid:\t8\n")


def history_of(host, entry):
    return HistoryCache([entry], host.machine, clock=lambda: NOW).history(entry, TimeWindow(NOW - 86400))


def script(host, path, text="#!/bin/sh\n", mode=0o755):
    os.utime(host.write(path, text, mode), (0, 0))


@pytest.fixture
def cronie(tmp_path):
    return Host(tmp_path, cron="cronie")


def test_suses_spool_is_read(cronie):
    cronie.write("/var/spool/cron/tabs/alice", LINE, 0o600)
    assert (cronie.only().user, cronie.only().origin) == ("alice", "/var/spool/cron/tabs/alice:1")


def test_suses_run_crons_gives_each_script_its_folders_stamp(cronie):
    cronie.write("/etc/crontab", "-*/15 * * * * root test -x /usr/lib/cron/run-crons && /usr/lib/cron/run-crons\n")
    script(cronie, "/etc/cron.daily/suse.de-backup")
    os.utime(cronie.write("/var/spool/cron/lastrun/cron.daily", ""), (NOW - 60, NOW - 60))
    entry = cronie.resolve("cron:/etc/cron.daily/suse.de-backup")
    assert entry.schedule == ("every 1d",)
    assert [(run.outcome, run.time) for run in history_of(cronie, entry).reading.items] == [(Outcome.RAN, NOW - 60)]


@pytest.mark.parametrize(
    ("options", "pam_path", "expected"),
    [("-f", "/pam", "/usr/bin:/bin"), ("-fP", "/pam", "/pam"), ("-P", None, "/daemon")],
)
def test_cron_with_p_leaves_the_path_that_it_inherits(host, options, pam_path, expected):
    host.crontab(LINE)
    host.write("/etc/environment", f'PATH="{pam_path}"\n' if pam_path else "")
    start(host, 40, "cron", options, environ="PATH=/daemon\0")
    assert dict(host.only().env)["PATH"] == expected


@pytest.mark.parametrize("path", ["/usr/bin:/bin", "/usr/bin:/bin:/usr/sbin:/sbin"])
def test_cronies_path_is_the_one_that_it_was_built_with(cronie, path):
    cronie.crontab(LINE)
    cronie.write("/usr/sbin/crond", f"\x7fELF\0/bin/sh\0{path}\0PATH\0")
    assert dict(cronie.only().env)["PATH"] == path


def test_a_running_cron_whose_crontabs_are_elsewhere_is_a_problem(cronie):
    cronie.write("/etc/crontabs/root", LINE)
    start(cronie, 50, "fcron", depth=2)  # a container's
    assert cronie.discover() == ({}, [])
    start(cronie, 40, "crond")
    assert "/etc/crontabs was not read: crond is running" in problems_text(cronie.discover()[1])


def test_a_user_who_cannot_list_a_running_crons_table_is_told(tmp_path):
    host = Host(tmp_path, uid=61001)
    host.path("/var/spool/cron/crontabs").rmdir()
    host.write("/etc/debian_version", "")
    assert host.discover() == ({}, [])
    start(host, 40, "cron")
    assert "alice's crontab was not read" in problems_text(host.discover()[1])
    host.answers["crontab"] = CommandOutput(1, err="crontab: can't open 'alice': No such file or directory")
    assert host.discover() == ({}, [])


def test_red_hats_run_parts_takes_dots_and_never_shows_a_success(cronie):
    cronie.write("/usr/bin/run-parts", "#!/bin/bash\n")
    cronie.write("/usr/sbin/anacron", "")
    cronie.write("/etc/anacrontab", "RANDOM_DELAY=45\n1\t5\tcron.daily\t\tnice run-parts /etc/cron.daily\nsoon 5 x y\n")
    for name in ("dump.sh", "denied", "dump.sh.rpmnew"):
        script(cronie, f"/etc/cron.daily/{name}")
    cronie.write("/etc/cron.daily/jobs.deny", "denied\n")
    for ago, output in ((90000, ""), (3600, " (produced output)")):
        for message in ("Job `cron.daily' started", f"Job `cron.daily' terminated{output}"):
            cronie.log(NOW - ago, message, SYSLOG_IDENTIFIER="anacron", SYSLOG_FACILITY="9", SYSLOG_PID="9")
    entries, problems = cronie.discover()
    assert list(entries) == ["cron-daily", "dump"]
    assert problems_text(problems).startswith("anacron ignores line 3 of /etc/anacrontab")
    for entry in entries.values():
        assert [run.outcome for run in history_of(cronie, entry).reading.items] == [Outcome.RAN, Outcome.UNKNOWN]


def test_a_stamp_shows_the_last_day_and_that_nothing_has_run_since(host):
    host.write("/usr/sbin/anacron", "")
    host.write("/etc/anacrontab", "1 5 report /opt/report\n")
    host.write("/var/spool/anacron/report", "20270201\n")
    history, day = history_of(host, host.only()), at("2027-02-01T00:00Z")
    assert [(run.outcome, run.time) for run in history.reading.items] == [(Outcome.RAN, day)]
    assert history.covered == ((day, float("inf")),)


def test_packaged_scripts_that_step_aside_make_no_noise(host):
    host.timer("other")
    host.write("/etc/crontab", "25 6 * * * root run-parts /etc/cron.daily\n")
    script(host, "/etc/cron.daily/rotate", "if [ -d /run/systemd/system ]; then\n  # a timer does it\n  exit 0\nfi\n")
    script(host, "/etc/cron.daily/backup", "if [ ! -d /run/systemd/system ]; then\n  exit 0\nfi\n")
    script(host, "/etc/cron.daily/.placeholder", mode=0o644)
    script(host, "/etc/cron.daily/backup.dpkg-old")
    entries, problems = host.discover()
    assert ([name for name, entry in entries.items() if entry.enabled], problems) == (
        ["cron-daily", "backup", "other"],
        [],
    )


def test_a_line_that_names_a_script_keeps_its_name_and_its_ref(host):
    host.write("/etc/crontab", "25 6 * * * root run-parts /etc/cron.daily\n0 1 * * * root /etc/cron.daily/backup\n")
    script(host, "/etc/cron.daily/backup")
    entries, _ = host.discover()
    assert entries["backup"].origin == host.resolve("cron:/etc/cron.daily/backup").origin == "/etc/crontab:2"
    assert host.resolve(entries["backup-daily"].ref).origin == "/etc/cron.daily/backup"


@pytest.mark.parametrize(("level", "expected"), [("1", ["no-results"]), ("15", [])])
def test_doctor_says_how_to_have_a_folders_failures_logged(host, level, expected):
    host.write("/etc/crontab", "25 6 * * * root run-parts /etc/cron.daily\n")
    script(host, "/etc/cron.daily/backup")
    start(host, 1, "cron", "-f", "-L", level)
    entries, _ = host.discover()
    assert [each.check for each in CronScheduler(host.machine).check_daemon(list(entries.values()))] == expected
