"""What can be proved about the owner that a queue entry names."""

from console.model.job import Job
from console.model.records import Entry
from console.rules.liveness import same_host
from console.text.sanitizing import truncate

LONGEST_NAME = 60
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
