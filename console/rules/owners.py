"""What can be proved about the owner that a queue entry names."""

from datetime import datetime
from zoneinfo import ZoneInfo

from console.model.evidence import Evidence, ServerEvidence
from console.model.job import Job
from console.model.records import Entry, Liveness, Owner
from console.rules.liveness import SLACK, LifeProof, same_host
from console.text.sanitizing import truncate
from console.text.words import short_duration

LONGEST_NAME = 60
_NOT_ASKED = ServerEvidence(doubt="its server was not asked")
_IF_ALL_ARE_HERE = "if every worker is on this one, set one_host = true"


def doubt_about_host(entry: Entry, job: Job, hostname: str) -> str | None:
    """Say why an entry that names no host may be held on another. Return None if it is taken to be this host's."""
    owner = entry.owner
    if owner is None or entry.host or job.one_host:
        return None
    if owner.name and not same_host(owner.name, hostname):
        return f'its owner, "{truncate(owner.name, LONGEST_NAME)}", may be on another host; {_IF_ALL_ARE_HERE}'
    if owner.is_on_server and not (owner.name or entry.pid):
        return f"its claim names no owner, who may be on another host; {_IF_ALL_ARE_HERE}"
    return None


def life_on_server(entry: Entry, evidence: Evidence) -> list[LifeProof]:
    """Return a proof for the database session and for the lock that an entry names, if it names them."""
    owner = entry.owner
    if owner is None or not (owner.session or owner.lock):
        return []
    server = evidence.servers.get(entry.location.path, _NOT_ASKED)
    proofs = []
    if owner.session:
        proofs.append(_session_life(owner.session, entry.since, server))
    if owner.lock:
        proofs.append(_lock_life(owner.lock, server))
    return proofs


def _session_life(session: int, claimed_at: float | None, server: ServerEvidence) -> LifeProof:
    """Judge a session by its number, which a later session may be given, and by its start."""
    name = f"database session {session}"
    if server.doubt:
        return LifeProof(Liveness.UNPROVEN, f"{name} can't be looked for: {server.doubt}")
    if session not in server.sessions:
        if server.why_sessions_are_hidden:
            return LifeProof(Liveness.UNPROVEN, f"{name} may be hidden: {server.why_sessions_are_hidden}")
        return LifeProof(Liveness.DEAD, f"{name} is gone")
    started = server.sessions[session]
    if started is None:
        return LifeProof(Liveness.UNPROVEN, f"{name} is open, but its start is hidden; grant pg_read_all_stats")
    if claimed_at and started > claimed_at + SLACK:
        return LifeProof(Liveness.UNPROVEN, f"{name} is open, but seems to be a newer one with the same number")
    return LifeProof(Liveness.ALIVE, f"{name} is open")


def _lock_life(key: str, server: ServerEvidence) -> LifeProof:
    name = f"database lock {truncate(key, LONGEST_NAME)}"
    if server.doubt:
        return LifeProof(Liveness.UNPROVEN, f"{name} can't be looked for: {server.doubt}")
    if key not in server.locks:
        return LifeProof(Liveness.UNPROVEN, f"{name} has a key that this server's locks can't have")
    if server.locks[key]:
        return LifeProof(Liveness.ALIVE, f"{name} is held")
    return LifeProof(Liveness.DEAD, f"{name} is free")


def queue_time(entry: Entry, evidence: Evidence, now: float) -> float:
    """Return the time now by the clock of an entry's queue, which may be a server's."""
    return now - evidence.servers.get(entry.location.path, _NOT_ASKED).clock_lag


def is_renewed(entry: Entry) -> bool:
    """Return whether an entry has a heartbeat or a lease, by which its worker shows that it is still at it."""
    return bool(entry.owner and (entry.owner.heartbeat or entry.owner.lease))


def describe_lapse(entry: Entry, evidence: Evidence, now: float) -> str | None:
    """Say that an entry's lease has run out or its heartbeat is old, or return None. Neither proves a death."""
    owner, now = entry.owner, queue_time(entry, evidence, now)
    if owner is None:
        return None
    if owner.lease and now > owner.lease + SLACK:
        return f"its lease ran out {short_duration(now - owner.lease)} ago"
    if owner.heartbeat and now > max(owner.heartbeat, entry.since or 0) + evidence.job.grace:
        return f"its last heartbeat was {short_duration(now - owner.heartbeat)} ago"
    return None


def latest_time_held(entry: Entry, evidence: Evidence) -> float | None:
    """Return the latest time, by this host's clock, that an entry's claim or heartbeat could stand for.

    Its worker had started by then. Return None if the entry has no such time.
    """
    if entry.since is None:
        return None
    job, owner = evidence.job, entry.owner or Owner()
    latest = max(entry.since, owner.heartbeat or 0)
    latest += 1 if latest % 60 else 60  # it may have been cut to the second, or to the minute
    if owner.has_no_zone and not all(source.timezone for source in job.queue):  # it may be in UTC, or in the job's
        offset = datetime.fromtimestamp(latest, ZoneInfo(job.timezone)).utcoffset()
        latest += abs(offset.total_seconds()) if offset else 0
    return latest + max(evidence.servers.get(entry.location.path, _NOT_ASKED).clock_lag, 0)
