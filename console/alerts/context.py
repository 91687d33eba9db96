"""What an alert says beneath its line about a job: the error's last lines, whose job it is, and what to do next."""

import os
import shlex
from collections.abc import Sequence

from console.alerts.incidents import IncidentChange, is_about_host
from console.alerts.message import JobContext
from console.backend.action_keys import keyed_actions, suggestions_for
from console.backend.protocol import Backend
from console.config.reader import DEFAULT_PATHS
from console.host.pool import TimeoutPool
from console.logs.display import plain_line
from console.model.board import JobSummary
from console.model.config import Config
from console.model.records import Run
from console.model.states import State
from console.rules.memory import ABOUT_A_RUN
from console.text.sanitizing import sanitize, truncate
from console.views.labels import describe_job

OUTPUT_LINES = 5
LONGEST_OUTPUT_LINE = 200
MOST_LOGS_READ = 20  # for one message; no service would show more
LOG_PATIENCE = 3.0  # seconds; a log on a dead mount must not hold up the alert


def job_contexts(backend: Backend, config: Config, changes: Sequence[IncidentChange]) -> dict[str, JobContext]:
    """Return the context of each job that these changes say is in trouble, by the job's name."""
    troubled = [change for change in changes if change.findings and not is_about_host(change.summary)]
    runs: dict[str, Run] = {}
    for change in troubled:
        run = change.findings[0].run
        if run and change.kind in ABOUT_A_RUN:
            runs.setdefault(change.summary.job.name, run)

    def read_output(name: str) -> list[str]:
        return _output_lines(backend, name, runs[name])

    outputs = TimeoutPool[list[str]]().run(list(runs)[:MOST_LOGS_READ], read_output, LOG_PATIENCE) if runs else {}
    summaries = {change.summary.job.name: change.summary for change in troubled}
    return {name: JobContext(outputs.get(name, ()), _advice(each, config)) for name, each in summaries.items()}


def _output_lines(backend: Backend, name: str, run: Run) -> list[str]:
    """Return the lines that explain a run's failure, redacted: from its log, or else from its record's error."""
    try:
        lines: Sequence[str] = backend.logs(name).excerpt(run, OUTPUT_LINES)
    except Exception:  # no log is worth an alert
        lines = ()
    if not lines and "\n" in run.reason.strip():  # the alert's own line has only the start of a traceback
        lines = sanitize(run.reason, multiline=True).strip().splitlines()[-OUTPUT_LINES:]
    return [truncate(sanitize(plain_line(line)), LONGEST_OUTPUT_LINE) for line in lines]


def _advice(summary: JobSummary, config: Config) -> list[str]:
    """Return the job's labels, if it has any, and the command to run next."""
    words = ["runroll", *_config_option(config), *_host_option(summary, config), *_next_command(summary, config)]
    lines = [describe_job(summary.job), f"Next: {shlex.join(words)}"]
    return [sanitize(line) for line in lines if line]


def _config_option(config: Config) -> list[str]:
    """Return `--config PATH`, or nothing if the config is where runroll looks by itself."""
    if config.path is None or config.path in map(os.path.expanduser, DEFAULT_PATHS):
        return []
    return ["--config", config.path]


def _host_option(summary: JobSummary, config: Config) -> list[str]:
    """Return `--host NAME` for a job on a host that the config does not list, and otherwise nothing."""
    host = config.host_of(summary.job.name)
    if host is None or host.has_table:
        return []
    return ["--host", host.name]


def _next_command(summary: JobSummary, config: Config) -> list[str]:
    """Return the action that the console would advise first, if that shows a plan before it acts; else `show`."""
    show = ["show", summary.job.name]
    if config.readonly or summary.state is State.UNKNOWN:
        return show
    for suggestion in suggestions_for(summary):
        action, options = keyed_actions()[suggestion.key.key], suggestion.key.options
        if suggestion.advice and action.asks_first and all(value is True for value in options.values()):
            return [action.name, summary.job.name, *(f"--{flag}" for flag in options)]
    return show
