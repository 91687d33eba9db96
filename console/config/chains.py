"""Following the jobs' `after` keys: the jobs that they lead to, and the names and circles that are mistakes."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from console.config.jobs import JobReader
from console.config.tables import did_you_mean
from console.model.job import Job

Graph = Mapping[str, Sequence[str]]  # each job's `after`


def link_jobs(
    reader: JobReader, tables: dict[str, Any], loaded: Sequence[Job]
) -> tuple[tuple[Job, ...], tuple[Job, ...]]:
    """Return the loaded jobs with each `after` checked, and then those that have one, with all the jobs before them."""
    graph = {name: reader.read_after(table) for name, table in tables.items()}
    loaded_by_name = {job.name: job for job in loaded}
    chained: dict[str, Job] = {}
    waiting = deque(name for name in loaded_by_name if graph[name])
    while waiting:
        name = waiting.popleft()
        if name in chained or name not in tables:
            continue
        job = loaded_by_name.get(name) or reader.read_quietly(name, tables[name])
        if mistake := _mistake_in_after(name, graph):
            job = reader.refuse(job, f"jobs.{name}.after: {mistake}", is_loaded=name in loaded_by_name)
        chained[name] = replace(job, after=graph[name])  # even a job that can't be made keeps its place
        waiting += graph[name]
    return tuple(chained.get(job.name, job) for job in loaded), tuple(chained.values())


def _mistake_in_after(name: str, graph: Graph) -> str | None:
    """Say what is wrong with one job's `after`, or return None if nothing is."""
    for earlier in graph[name]:
        if earlier not in graph:
            advice = did_you_mean(earlier, graph) or f"; give it a table, [jobs.{earlier}]"
            return f"there is no job called {earlier} in this file{advice}"
    if circle := _circle_through(name, graph):
        return f"a circle, in which no job could ever run: {' after '.join(circle)}; remove one of those"
    return None


def _circle_through(name: str, graph: Graph) -> list[str]:
    """Return the shortest path that leads from a job back to itself, or an empty list if there is none."""
    came_from: dict[str, str] = {}
    waiting = deque([name])
    while waiting and name not in came_from:
        later = waiting.popleft()
        for earlier in graph.get(later, ()):
            if earlier not in came_from:
                came_from[earlier] = later
                waiting.append(earlier)
    if name not in came_from:
        return []
    path = [name, came_from[name]]
    while path[-1] != name:
        path.append(came_from[path[-1]])
    return path[::-1]
