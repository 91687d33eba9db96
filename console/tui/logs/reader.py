"""Reading a log for the thread that answers keys, which must never wait long on a disk."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread

from console.logs.lines import LogLine, line_at
from console.logs.log import Log

BLOCK = 64 * 1024
KEPT = 32
PATIENCE = 0.3


class Stalled(Exception):
    """The log has not answered yet."""


class TimedLogReader(Log):
    """Other threads do the reading, a block at a time. Once one is overdue, only the blocks in hand can be had."""

    def __init__(self, log: Log, answered: Callable[[], object]) -> None:
        """`answered` is called, from any thread, when an overdue read comes back."""
        self._log, self._answered = log, answered
        self._blocks: dict[object, Future[bytes]] = {}
        self._overdue: Future[bytes] | None = None

    @property
    def stalled(self) -> bool:
        return self._overdue is not None and not self._overdue.done()

    def line_at(self, offset: int) -> LogLine | None:
        self.start = self._log.start
        return line_at(self, offset)

    def read(self, offset: int, size: int) -> bytes:
        data, stop = b"", min(offset + size, self._log.end)
        while self.start <= (at := offset + len(data)) < stop:
            start = max(self.start, at // BLOCK * BLOCK)
            block = self._block(start, min(self._log.end, (at // BLOCK + 1) * BLOCK))
            if not (part := block[at - start : stop - start]):
                break
            data += part
        return data

    def _block(self, start: int, stop: int) -> bytes:
        name = start, stop, self._log.breaks  # what was read just before a truncation was noticed may be wrong
        if name not in self._blocks and not self.stalled:
            if len(self._blocks) >= KEPT:
                del self._blocks[next(iter(self._blocks))]
            self._blocks[name] = self._fetch(start, stop)
        if name not in self._blocks or not self._blocks[name].done():
            raise Stalled
        return self._blocks[name].result()

    def _fetch(self, start: int, stop: int) -> Future[bytes]:
        block: Future[bytes] = Future()

        def work() -> None:
            try:
                block.set_result(self._log.read(start, stop - start))
            except Exception as error:
                block.set_exception(error)

        if not _finishes(work):
            self._overdue = block
            block.add_done_callback(lambda _: self._answered())
        return block

    def close(self) -> None:
        _finishes(self._log.close)


def _finishes(work: Callable[[], None]) -> bool:
    """Whether it does so promptly. If not, it goes on by itself, and holds up neither keys nor quitting."""
    thread = Thread(target=work, daemon=True)
    thread.start()
    thread.join(PATIENCE)
    return not thread.is_alive()
