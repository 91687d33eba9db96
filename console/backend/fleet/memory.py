"""What we remember of each host between looks: when it last answered, and which jobs it has had."""

from collections.abc import Sequence
from zlib import crc32

from msgspec import Struct

from console.model.board import Board
from console.model.config import Config
from console.model.hosts import Host, remote_name
from console.model.notes import Note, Storage
from console.state.reader import StateReader
from console.status.viewer_notes import save_viewer_notes


class Sighting(Struct, frozen=True):
    """What is kept of a host's boards."""

    jobs: tuple[str, ...] = ()  # every job that it has had, until someone acknowledges that one is gone
    tags: tuple[str, ...] = ()  # of the jobs on its last board, and of earlier ones while any is out of sight
    version: str | None = None

    def after(self, board: Board, version: str | None) -> "Sighting":
        """Return what is known once this board has come."""
        jobs = {*self.jobs, *(summary.job.name for summary in board.jobs)}
        tags = {tag for summary in board.jobs for tag in summary.job.tags}
        if jobs != {summary.job.name for summary in board.jobs if not summary.job.has_mistake}:
            tags.update(self.tags)  # a job that has vanished, or whose table can't be read, may have had any of them
        return Sighting(tuple(sorted(jobs)), tuple(sorted(tags)), version)


class HostSeen(Note, frozen=True):
    """A host's last board came at this time. `job` is its `note_key`."""

    storage = Storage("host", text="sighting", replaces=True, is_timeless=True)

    sighting: Sighting


def note_key(host: Host) -> str:
    """Return the name under which a host's note is stored. Another destination or command leads to other jobs."""
    return f"{remote_name(host.name)} {crc32(ascii((host.ssh, host.command)).encode()):08x}"


def load_notes(config: Config) -> dict[str, HostSeen]:
    """Return every host's note, by its key. Raises RunrollError if they can't be read."""
    return {note.job: note for note in StateReader(config.state_dir).notes(None, HostSeen)}


def save_notes(config: Config, notes: Sequence[HostSeen]) -> None:
    """Store these notes, if there are any. Raises RunrollError if that fails."""
    if notes:
        save_viewer_notes(config, notes)
