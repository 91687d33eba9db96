"""Choosing a new job's sources among the files that were named or found."""

import os
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from console.adding.interview import Interview, chosen_options
from console.adding.log_settings import log_settings
from console.adding.paths import Candidate
from console.adding.roles import RoleFinder, Use
from console.model.drafts import Question
from console.model.errors import UsageError
from console.records.faults import UnreadableSourceError, describe_os_error
from console.records.values import normalise_job_name

Sources = dict[str, list[dict[str, Any]]]  # each role's sources, as the settings that a config would give them

_ROLES = ("ledger", "manifests", "queue", "heartbeat", "log")
_PLURALS = {"ledger": "ledgers", "manifests": "manifests", "queue": "queues", "heartbeat": "heartbeats", "log": "logs"}


class SourceChooser:
    """Gives each file its role. `passed_over` says which were left out, and why."""

    def __init__(self, job: str, roles: RoleFinder, timezone: str, interview: Interview) -> None:
        self._job, self._roles, self._timezone, self._interview = job, roles, timezone, interview
        self.sources: Sources = {}
        self.logs: list[str] = []
        self.passed_over: list[str] = []

    def choose(self, candidates: Sequence[Candidate]) -> None:
        """Fill `sources` and `logs`. A text log is also the ledger, unless the job has a better record of its runs."""
        uses = [self._settled(use) for candidate in candidates for use in self._uses_of(candidate)]
        for role in _ROLES:
            for use in self._own([use for use in uses if use.role == role], role):
                if role == "log":
                    self.logs.append(use.candidate.path)
                else:
                    self.sources.setdefault(role, []).append({"path": use.candidate.path, **use.settings})
        if self.logs and not self.sources.keys() & {"ledger", "manifests"}:
            self.sources = {"ledger": [self.log_as_ledger(self._main_log(candidates))], **self.sources}

    def log_as_ledger(self, path: str) -> dict[str, Any]:
        """Return the settings with which a text log records the job's runs."""
        try:
            return {"path": path, **log_settings(path, self._timezone, self._interview)}
        except OSError as error:
            raise UsageError(describe_os_error(error, path)) from None
        except UnreadableSourceError as error:
            raise UsageError(str(error)) from None

    def _main_log(self, candidates: Sequence[Candidate]) -> str:
        """Return the largest of the job's logs, since another is likely to hold only its errors."""
        logs = [candidate for candidate in candidates if candidate.path in self.logs]
        return max(logs, key=lambda candidate: os.path.getsize(candidate.newest)).path

    def _uses_of(self, candidate: Candidate) -> list[Use]:
        """Return a candidate's uses. One that was named must be readable."""
        try:
            uses = self._roles.uses_of(candidate)
        except OSError as error:
            if candidate.was_named:
                raise UsageError(describe_os_error(error, candidate.newest)) from None
            self.passed_over.append(f"{_name_of(candidate)} (can't be read)")
            return []
        if not uses:
            self.passed_over.append(_name_of(candidate))
        return uses

    def _settled(self, use: Use) -> Use:
        """Ask what a file is, if it reads as well in two roles."""
        if use.rival is None:
            return use
        options = ("a queue: each record is a piece of work", "a ledger: each record is a run")
        question = Question(
            f"role:{use.candidate.path}", f"What is {_name_of(use.candidate)}?", options, "Type its number", "1"
        )
        return replace(use, role=use.rival) if self._interview.choice(question) == 1 else use

    def _own(self, uses: list[Use], role: str) -> list[Use]:
        """Return those of one role's files that are this job's. A folder may hold other jobs' too."""
        named = [use for use in uses if use.candidate.was_named]
        found = [use for use in uses if not use.candidate.was_named]
        words = set(normalise_job_name(self._job).split("_"))
        kept = named or [use for use in found if words <= use.candidate.words] or self._ask_which(found, role)
        self.passed_over += [f"{_name_of(use.candidate)} (perhaps another job's)" for use in found if use not in kept]
        return kept

    def _ask_which(self, uses: list[Use], role: str) -> list[Use]:
        """Ask which of several files are the job's. The default is the one that was written last."""
        if len(uses) < 2:
            return uses
        uses = sorted(uses, key=lambda use: -os.path.getmtime(use.candidate.newest))
        options = tuple(use.candidate.path for use in uses)
        text = f"Which of these {_PLURALS[role]} are {self._job}'s? The first was written last."
        question = Question(f"which:{role}", text, options, "Type its number, or several; 0 for none", "1")
        chosen = chosen_options(question, self._interview.reply(question))
        if chosen is None:
            raise UsageError(f"type numbers from 1 to {len(uses)}")
        return [uses[index] for index in chosen]


def _name_of(candidate: Candidate) -> str:
    return os.path.basename(candidate.path)
