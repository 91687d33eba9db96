"""The config that `init` writes."""

from collections.abc import Sequence

import tomlkit

from console.model.scheduler import Problem, SchedulerEntry, command_line
from console.schedule.schedule import explain_schedule
from console.text.sanitizing import sanitize

OPENING = """\
# runroll's config. After an edit, `runroll doctor` checks it.

# Also show scheduled jobs that have no table here. To hide some: ignore = ["apt-*"]
discover = true

# `runroll notify` sends what never ran one way, and what failed another.
# [alerts]
# silence = { url = { env = "SILENCE_HOOK" } }
# failure = { command = "mail -s runroll root" }

# `scheduler` supplies a job's schedule, command, environment, logs and history. A job may also say:
#
# What it already writes
#   ledger = "/srv/blog/runs.db"
#   manifests = "/srv/blog/runs/*/manifest.json"
#   queue = "/srv/blog/intake.json"
#   heartbeat = { path = "/srv/blog/beat", max_age = "2h" }
#   logs = "/srv/blog/logs/*.log"
#
# What it needs
#   requires_env = ["API_KEY"]
#   requires_commands = ["git"]
#
# How it may be run again
#   safety = "idempotent"    # or guarded, atomic or none
#   type = "state"           # after a miss: moment skips, state catches up once, sequence replays each slot
#   timeout = "30m"
"""
EXAMPLE = """
# No scheduled jobs were found. Describe one like this; `runroll generate backup --for cron` then prints its entry.
# [jobs.backup]
# schedule = "0 3 * * *"
# command = "/usr/local/bin/backup"
"""


def starter_config(entries: Sequence[SchedulerEntry], problems: Sequence[Problem]) -> str:
    """Return a config with a table for each entry, or an example if there are none. Problems become comments."""
    text = OPENING
    if problems:
        text += "\n" + "".join(_comment(problem.message) for problem in problems)
    if not entries:
        return text + EXAMPLE
    return text + "".join(map(_job_table, entries))


def _job_table(entry: SchedulerEntry) -> str:
    """Return the TOML table that links a job to its scheduler entry, under comments on what the entry does."""
    comments = [f"{explain_schedule(entry.schedule)}, from {entry.origin}"]
    if command := sanitize(command_line(entry.command)):
        comments.append(command[:110])
    if entry.wraps:
        comments.append("Its entry calls `runroll run`, so it needs a command here.")
    keys = {"scheduler": entry.ref}
    if entry.user:
        keys["user"] = entry.user
    table = tomlkit.dumps({"jobs": {entry.name: keys}}).strip()
    return "\n" + "".join(map(_comment, comments)) + f"{table}\n"


def _comment(text: str) -> str:
    return f"# {sanitize(text)}\n"
