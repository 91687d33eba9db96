"""Adding a job to this host's config."""

import os
import time

from console.adding.config_file import locked_for_writing, why_config_unwritable, write_text
from console.adding.drafting import Draft, Drafter
from console.backend.summaries import detail_of
from console.config.reader import DEFAULT_PATHS, find_config
from console.model.config import Config
from console.model.drafts import AddRequest, JobDraft
from console.model.errors import Refused, UsageError
from console.model.hosts import RemoteJobError


def draft_job(config: Config, request: AddRequest) -> JobDraft:
    """Work out a job's table, and change nothing. Raises UsageError for a job on another host."""
    if config.hosts and (host := config.host_of(request.name)):
        error = RemoteJobError(host, request.name)
        raise UsageError(f"{error}: {host.command_to_type(['add', error.job, *request.paths])}")
    path = _path_of(config)
    return _as_job_draft(Drafter(path, request).draft(), request, path, _why_not(config, path))


def add_job(config: Config, confirmed: JobDraft) -> None:
    """Write the table that the operator has seen. Raises Refused if the job's files now give another."""
    path = _path_of(config)
    if why := _why_not(config, path):
        raise Refused(f"{why}, so nothing was written")
    with locked_for_writing(path):
        draft = Drafter(path, confirmed.request).draft()
        if (draft.table, draft.amends) != (confirmed.table, confirmed.amends):
            raise Refused("the config or the job's files have changed meanwhile, so nothing was written; add it again")
        write_text(path, draft.config_text)


def _path_of(config: Config) -> str:
    """Return the config's path or, if there is no config yet, where the first belongs."""
    return find_config(config.path) or os.path.expanduser(DEFAULT_PATHS[0])


def _why_not(config: Config, path: str) -> str | None:
    return "runroll is readonly here" if config.readonly else why_config_unwritable(path)


def _as_job_draft(draft: Draft, request: AddRequest, path: str, refusal: str | None) -> JobDraft:
    return JobDraft(
        request,
        path,
        draft.table,
        detail_of(draft.report),
        at=time.time(),
        schedule_origin=draft.schedule_origin,
        passed_over=draft.passed_over,
        questions=draft.questions,
        makes_config=draft.makes_config,
        amends=draft.amends,
        refusal=refusal or "",
    )
