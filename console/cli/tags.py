"""The `--tag` option, for every command that takes it."""

from collections.abc import Sequence

import click

from console.cli.session import Session
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.tags import select_tagged


def _split_tags(_context: click.Context, _parameter: click.Parameter, typed: tuple[str, ...]) -> tuple[str, ...]:
    """Convert `--tag db,Web --tag etl` to `("db", "web", "etl")`. This is a callback for click."""
    tags = [tag.strip().lower() for text in typed for tag in text.split(",")]
    if not all(tags):  # an unset shell variable must not stand for every job
        raise click.BadParameter("a tag can't be empty")
    return tuple(dict.fromkeys(tags))


tag_option = click.option(
    "--tag",
    "tags",
    metavar="TAG",
    multiple=True,
    callback=_split_tags,
    help="Take the jobs that have this tag. Give several for the jobs that have any of them.",
)


def chosen_job_names(session: Session, config: Config, names: Sequence[str], tags: Sequence[str]) -> list[str]:
    """Return the names of the jobs that were named and of those that have any of these tags, each once.

    Raises UsageError for a tag, a host or a job of ours that is unknown.
    """
    named = [name if config.host_of(name) else config.job(name).name for name in names]
    if tags and config.hosts:
        return list(dict.fromkeys([*named, *_tagged_in_fleet(session, config, tags)]))
    return list(dict.fromkeys([*named, *(job.name for job in select_tagged(config.jobs, tags))]))


def _tagged_in_fleet(session: Session, config: Config, tags: Sequence[str]) -> list[str]:
    """Return every host's jobs that have any of these tags. Raise RunrollError if some could be out of sight."""
    board = session.backend(config).board().with_only_tags(tags)
    for host in board.hosts:
        if not host.has_answered:
            raise RunrollError(f"nothing was changed, since {host.name} may have such jobs too: {host.reason}")
    return [job.name for job in select_tagged((summary.job for summary in board.jobs), tags)]
