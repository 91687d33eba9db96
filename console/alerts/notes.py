"""What `notify` keeps in our database, so that it says each thing once."""

from console.alerts.flaps import Flaps
from console.alerts.incidents import Incident
from console.model.notes import Note, Storage


class AlertSent(Note, frozen=True):
    """An alert has been sent about one kind of finding."""

    storage = Storage("alert", "kind", "incident", replaces=True)

    kind: str
    incident: Incident | None  # None once it is over


class FlapCount(Note, frozen=True):
    """A job's failures and misses that have come and gone between calls."""

    storage = Storage("flaps", text="flaps", replaces=True)

    flaps: Flaps


class Notified(Note, frozen=True):
    """`notify` last ran at this time, for the config that `job` names."""

    storage = Storage("notified", replaces=True)
