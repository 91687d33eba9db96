"""Reading a log for the thread that answers keys, which must never wait long on a disk."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread

from console.logs.lines import LogLine, line_at
from console.logs.log import Log

BLOCK_SIZE = 64 * 1024
CACHED_BLOCKS = 32
TIMEOUT_SECONDS = 0.3


class LogStalledError(Exception):
    """The log has not answered yet."""


class TimedLogReader(Log):
    """Wraps a log so that no read blocks for long. Each block is read in another thread, and cached.

    While a read is overdue, asking for a block that is not cached raises LogStalledError.
    """

    def __init__(self, log: Log, on_late_answer: Callable[[], object]) -> None:
        """Wrap a log. `on_late_answer` is called, from any thread, when an overdue read comes back."""
        self._log = log
        self._on_late_answer = on_late_answer
        self._blocks: dict[object, Future[bytes]] = {}
        self._overdue: Future[bytes] | None = None

    @property
    def is_stalled(self) -> bool:
        """Whether a read has taken longer than `TIMEOUT_SECONDS` and has still not ended."""
        return self._overdue is not None and not self._overdue.done()

    def line_at(self, offset: int) -> LogLine | None:
        """Return the line that holds an offset, or None outside the log. Raise LogStalledError if reading is slow."""
        self.start = self._log.start
        return line_at(self, offset)

    def read(self, offset: int, size: int) -> bytes:
        """Return bytes of the log. Raise LogStalledError if they can't be read promptly."""
        data = b""
        stop = min(offset + size, self._log.end)
        while self.start <= offset < stop:
            boundary = offset // BLOCK_SIZE * BLOCK_SIZE
            block_start = max(self.start, boundary)
            block = self._block(block_start, min(self._log.end, boundary + BLOCK_SIZE))
            part = block[offset - block_start : stop - block_start]
            if not part:
                break
            data += part
            offset += len(part)
        return data

    def close(self) -> None:
        """Close the log, without waiting long for a read that hangs."""
        _run_with_timeout(self._log.close)

    def _block(self, start: int, stop: int) -> bytes:
        """Return the bytes between two offsets, cached if possible. Raise LogStalledError if reading is slow."""
        key = start, stop, self._log.breaks  # what was read just before a truncation was noticed may be wrong
        if key not in self._blocks:
            if self.is_stalled:
                raise LogStalledError
            if len(self._blocks) >= CACHED_BLOCKS:
                del self._blocks[next(iter(self._blocks))]
            self._blocks[key] = self._fetch(start, stop)
        block = self._blocks[key]
        if not block.done():
            raise LogStalledError
        return block.result()

    def _fetch(self, start: int, stop: int) -> Future[bytes]:
        """Read a block in a new thread, wait up to `TIMEOUT_SECONDS`, and return its future, done or not."""
        block: Future[bytes] = Future()

        def read_block() -> None:
            try:
                block.set_result(self._log.read(start, stop - start))
            except Exception as error:
                block.set_exception(error)

        has_finished = _run_with_timeout(read_block)
        if not has_finished:
            self._overdue = block
            block.add_done_callback(lambda _: self._on_late_answer())
        return block


def _run_with_timeout(work: Callable[[], None]) -> bool:
    """Run `work` in a daemon thread, and return whether it ended within `TIMEOUT_SECONDS`. If not, it runs on."""
    thread = Thread(target=work, daemon=True)
    thread.start()
    thread.join(TIMEOUT_SECONDS)
    return not thread.is_alive()
