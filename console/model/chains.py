"""The order that the jobs' `after` keys put them in, and what one of them can read of another."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from console.model.job import Job


def jobs_before(job: Job, jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs that a job is after, however indirectly. Each comes later than those that it is after."""
    by_name = {each.name: each for each in jobs}
    return _depth_first(job, lambda later: [by_name[name] for name in later.after if name in by_name])[:-1]


def jobs_behind(job: Job, jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs that are after a job, however indirectly. Each comes later than those that it is after."""
    followers: dict[str, list[Job]] = defaultdict(list)
    for each in reversed(jobs):
        for name in each.after:
            followers[name].append(each)
    return _depth_first(job, lambda earlier: followers[earlier.name])[-2::-1]


def needs_its_store(job: Job) -> bool:
    """Return whether only the wrapper's store may show how a job's runs ended, going by its config."""
    if job.scheduler:
        return job.scheduler.calls_runroll
    return job.runnable and not (job.ledger or job.manifests)


def why_closed_to(later: Job, earlier: Job) -> str | None:
    """Say why a job's user can't read the runs of a job that it is after, or return None if nothing shows that."""
    if later.user in ("root", earlier.user) or not needs_its_store(earlier):
        return None
    return f"{earlier.name} runs as {earlier.user}, whose wrapped runs are closed to user {later.user}"


def _depth_first(start: Job, neighbours: Callable[[Job], Iterable[Job]]) -> list[Job]:
    """Return every job that can be reached from `start`, each later than its neighbours, and so `start` last."""
    order = []
    seen = {start.name}
    path = [(start, iter(neighbours(start)))]
    while path:
        job, unvisited = path[-1]
        neighbour = next((each for each in unvisited if each.name not in seen), None)
        if neighbour is None:
            order.append(job)
            path.pop()
        else:
            seen.add(neighbour.name)
            path.append((neighbour, iter(neighbours(neighbour))))
    return order
