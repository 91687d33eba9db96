"""SUSE's and Gentoo's run-crons, which runs /etc/cron.daily and its kin whenever a folder's stamp is old enough."""

import os

from msgspec.structs import replace

from console.model.records import Outcome, Reading, Run, SourceReport
from console.model.scheduler import History, SchedulerEntry
from console.schedulers.entries import Discovery
from console.schedulers.history_reader import DAY, FOREVER, no_history
from console.schedulers.machine import Machine
from console.schedulers.run_parts import RED_HAT_RULES, scripts_in

STAMP_FOLDER = "/var/spool/cron/lastrun"
# For each folder: its interval, and the seconds by which a run may be held back.
_PERIODS = {"hourly": ("1h", 1800), "daily": ("1d", DAY), "weekly": ("7d", DAY), "monthly": ("31d", DAY)}


def run_crons_scripts(line: SchedulerEntry, machine: Machine) -> Discovery:
    """Return the scripts that a crontab line which calls run-crons runs."""
    found = Discovery([], [])
    for period, (interval, delay) in _PERIODS.items():
        parent = replace(line, schedule=(f"every {interval}",), jitter=delay, logged_as=None)
        stamp = f"{STAMP_FOLDER}/cron.{period}"
        found.add(scripts_in(f"/etc/cron.{period}", parent, RED_HAT_RULES._replace(reads_lists=False), machine, stamp))
    return found


def stamp_history(entry: SchedulerEntry, stamp: str, machine: Machine) -> History:
    """Return the one run that a folder's stamp shows, which has no result."""
    try:
        time = os.stat(machine.path(stamp)).st_mtime
    except OSError as error:
        return no_history(entry, f"{stamp} can't be read ({error.strerror}); check that cron is running")
    report = SourceReport("scheduler", stamp, entry.kind, 1, inferred=(("limit", "only the last start is known"),))
    return History(Reading((Run(Outcome.RAN, time, origin="scheduler"),), report, time), covered=((time, FOREVER),))
