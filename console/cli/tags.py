"""The `--tag` option, for every command that takes it."""

from collections.abc import Sequence

import click

from console.model.config import Config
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


def chosen_job_names(config: Config, names: Sequence[str], tags: Sequence[str]) -> list[str]:
    """Return the names of the jobs that were named and of those that have any of these tags, each once.

    Raises UsageError for a name or a tag that is unknown.
    """
    jobs = [*map(config.job, names), *select_tagged(config.jobs, tags)]
    return list(dict.fromkeys(job.name for job in jobs))
