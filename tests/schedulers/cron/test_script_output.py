"""Telling which script of a folder failed, from what run-parts printed."""

import os
import time

import pytest

from console.model.records import TimeWindow
from console.schedulers.history import HistoryCache
from tests.support import at

BEGAN = at("2027-02-04T06:25Z")
RUN_PARTS = "run-parts --report /etc/cron.daily"
A_FAILS = "/etc/cron.daily/a:\noops\nrun-parts: /etc/cron.daily/a exited with return code 3\n"
B_PRINTS = "/etc/cron.daily/b:\nhello\n"
NO_MAILER = "(CRON) info (No MTA installed, discarding output)"


def log(host, message, pid, tag="CRON"):
    host.log(BEGAN + 1, message, SYSLOG_IDENTIFIER=tag, SYSLOG_FACILITY="9", SYSLOG_PID=str(pid))


def run_folder(host, command=RUN_PARTS):
    host.write("/etc/crontab", f"25 6 * * * root {command}\n")
    for name in "ab":
        host.write(f"/etc/cron.daily/{name}", "#!/bin/sh\n", 0o755)
    log(host, f"(root) CMD ({command})", 101)


def mail(body, delivered=BEGAN + 5, subject="Cron <root@web> run-parts"):
    return f"From root@web  {time.asctime(time.gmtime(delivered))}\nSubject: {subject}\n\n{body}\n"


def outcomes(host):
    """Return the outcome of the last run of the folder, of a and of b."""
    entries = list(host.discover()[0].values())
    cache = HistoryCache(entries, host.machine, clock=lambda: BEGAN + 3600)
    return " ".join(cache.history(entry, TimeWindow(BEGAN - 60)).reading.items[-1].outcome for entry in entries)


@pytest.mark.parametrize(
    ("mailbox", "expected"),
    [
        (mail(A_FAILS + B_PRINTS), "failed failed ran"),
        (mail("run-parts: /etc/cron.daily/b exited because of uncaught signal 9\n"), "failed ran failed"),
        (mail("run-parts: /etc/cron.daily/b: exit status 2\n"), "failed ran failed"),
        (mail(A_FAILS, delivered=BEGAN - 86400) + mail(B_PRINTS), "ran ran ran"),
        (mail(A_FAILS, subject="Logwatch for web"), "ran ran ran"),
    ],
)
def test_the_mail_names_the_script(host, mailbox, expected):
    run_folder(host)
    host.write("/var/mail/root", mailbox)
    assert outcomes(host) == expected


def test_red_hats_mail_names_only_the_script_that_printed(host):
    run_folder(host)
    host.write("/usr/bin/run-parts", "#!/bin/bash\n")
    host.write("/var/spool/mail/root", mail(B_PRINTS))
    assert outcomes(host) == "unknown ran unknown"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (B_PRINTS + A_FAILS, "failed failed ran"),
        (A_FAILS + B_PRINTS, "unknown unknown ran"),
        (A_FAILS + B_PRINTS + B_PRINTS, "ran ran ran"),
        (A_FAILS + "something else\n", "ran ran ran"),
    ],
)
def test_the_end_of_the_lines_log_names_the_script(host, text, expected):
    run_folder(host, f"{RUN_PARTS} >> /var/log/daily.log 2>&1")
    os.utime(host.write("/var/log/daily.log", text), (BEGAN + 5, BEGAN + 5))
    assert outcomes(host) == expected


def test_output_that_is_piped_to_the_journal_names_the_script(host):
    run_folder(host, f"{RUN_PARTS} 2>&1 | logger -t nightly")
    log(host, A_FAILS.splitlines()[-1], 103, tag="nightly")
    assert outcomes(host) == "failed failed ran"


def test_lost_output_is_unknown_unless_it_may_be_another_jobs(host):
    run_folder(host)
    log(host, NO_MAILER, 100)
    assert outcomes(host) == "unknown unknown unknown"
    host.journal.pop()
    log(host, "(root) CMD (/opt/chatty)", 103)
    log(host, NO_MAILER, 100)
    assert outcomes(host) == "ran ran ran"
