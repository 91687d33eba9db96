"""The audit of a whole config, whose jobs may keep their state in several folders."""

from console.model.config import Config
from console.model.plan import AuditEntry
from console.state.reader import StateReader


def audit_entries(config: Config, limit: int = 500) -> list[AuditEntry]:
    """Return the newest `limit` audit entries from all of the config's state databases, oldest first."""
    state_dirs = {config.state_dir, *(job.state_dir for job in config.jobs)}
    entries = [entry for state_dir in state_dirs for entry in StateReader(state_dir).audit(limit)]
    entries.sort(key=lambda entry: (entry.at, entry.id))
    return entries[-limit:]
