"""Whether what a host says can be believed, and how its jobs are shown when it can't."""

from collections.abc import Iterator, Sequence
from zlib import crc32

from msgspec.structs import replace

from console.backend.fleet.memory import HostSeen
from console.backend.fleet.watch import Heard
from console.model.board import Board, JobSummary
from console.model.hosts import Host, HostStatus, remote_name, split_name
from console.model.states import State
from console.model.verdict import Finding
from console.text.words import pluralize, short_duration

CLOCK_TOLERANCE = 30.0  # seconds
FRESH_FOR = 20.0  # seconds for which a console goes on showing a board as the present
MOST_NAMED = 3


def host_status(host: Host, heard: Heard, seen: HostSeen | None, now: float, *, is_fresh: bool) -> HostStatus:
    """Judge a host. `seen` is what we remember of it, and `is_fresh` says whether its last board is of the present."""
    status = HostStatus(host.name, State.UNKNOWN, "", as_of=heard.at or None, tags=host.tags, readonly=host.readonly)
    if seen:
        sighting = seen.sighting
        status = replace(status, as_of=heard.at or seen.at, version=sighting.version, job_tags=sighting.tags)
        status = replace(status, has_had_jobs=bool(sighting.jobs))
    if heard.failure:
        return _in_trouble(status, [_finding("no board", heard.failure.partition("\n")[0], status.as_of or now)])
    if heard.board is None or not is_fresh:
        return replace(status, reason="waiting for its answer", is_awaited=True)
    status = replace(status, has_answered=True)
    if doubts := list(_doubts(host, heard, vanished_jobs(heard.board, seen), now)):
        return _in_trouble(status, doubts)
    return replace(status, state=State.OK, reason=_describe_jobs(heard.board.jobs))


def vanished_jobs(board: Board, seen: HostSeen | None) -> list[str]:
    """Return the jobs that a host has had, and that its board lacks."""
    present = {summary.job.name for summary in board.jobs}
    return [name for name in seen.sighting.jobs if name not in present] if seen else []


def vanished_finding(host: Host, names: Sequence[str], now: float) -> Finding:
    """Return the finding that these jobs are gone. Its subject differs for any other set of them."""
    listed = ", ".join(split_name(name)[1] for name in names[:MOST_NAMED])
    if len(names) > MOST_NAMED:
        listed += ", ..."
    advice = f"if that was meant, `runroll ack {remote_name(host.name)}`"
    message = f"{pluralize(len(names), 'job')} vanished ({listed}); {advice}"
    return _finding(f"vanished {crc32(ascii(names).encode()):08x}", message, now)


def _doubts(host: Host, heard: Heard, vanished: Sequence[str], now: float) -> Iterator[Finding]:
    """Yield what is wrong with a host that has answered."""
    if abs(heard.clock_lead) > CLOCK_TOLERANCE:
        direction = "ahead of" if heard.clock_lead > 0 else "behind"
        lead = short_duration(round(abs(heard.clock_lead)))
        yield _finding("clock", f"its clock is {lead} {direction} ours, so it may misjudge what is due", now)
    if vanished:
        yield vanished_finding(host, vanished, now)
    elif heard.board and not heard.board.jobs:
        yield _finding("no jobs", "it has no jobs; check which user and config its `command` leads to", now)


def _finding(subject: str, message: str, at: float) -> Finding:
    return Finding(State.UNKNOWN, open=True, at=at, message=message, subject=subject)


def _in_trouble(status: HostStatus, findings: Sequence[Finding]) -> HostStatus:
    return replace(status, reason="; ".join(finding.message for finding in findings), findings=tuple(findings))


def _describe_jobs(jobs: Sequence[JobSummary]) -> str:
    """Return text like `12 jobs, 2 in trouble`."""
    in_trouble = sum(summary.attention for summary in jobs)
    count = pluralize(len(jobs), "job")
    return f"{count}, {in_trouble:,} in trouble" if in_trouble else count


def as_last_seen(summary: JobSummary, at: float) -> JobSummary:
    """Return a job of a board that has grown old. Its trouble stays, and any calmer state becomes unknown."""
    if summary.attention:
        return replace(summary, as_of=at)
    return replace(summary, as_of=at, state=State.UNKNOWN, reason=f"was {summary.state}; its host has not answered")
