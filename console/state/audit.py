"""Who did what, from every store that the config's jobs use."""

from console.model.config import Config
from console.model.plan import AuditEntry
from console.state.reader import StateReader


def audit_entries(config: Config, limit: int = 500) -> list[AuditEntry]:
    """The newest `limit`, oldest first."""
    stores = {config.state_dir, *(job.state_dir for job in config.jobs)}
    entries = [entry for state_dir in stores for entry in StateReader(state_dir).audit(limit)]
    return sorted(entries, key=lambda entry: (entry.at, entry.id))[-limit:]
