"""One ssh process, and the calls that are waiting on it. A link that has failed stays failed."""

import atexit
import os
import select
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from threading import Event, Lock, Thread

import msgspec
from msgspec import Raw

from console.backend.ssh.command import Ending, LinkError, LinkLostError, ssh_argv, why_not_started
from console.backend.wire.messages import LONGEST_MESSAGE, MARK, NO_CALL, VERSION, Call, Reply, as_line
from console.model.hosts import Host

SILENCE = 10.0  # seconds
TICK = 0.5  # waits are counted in ticks, so that the time for which we were suspended does not count against a host
MOST_CHATTER = 2**20  # bytes between two messages
KEPT_ERRORS = 4096  # bytes
READ_SIZE = 2**16


class _Answer:
    """The place where a caller waits for its reply."""

    def __init__(self) -> None:
        self.reply: Reply | None = None
        self.has_come = Event()  # also set when the link fails


class Link:
    """A connection to `runroll serve` on one host. Any thread may call it, and a thread of its own reads it."""

    def __init__(self, ssh_command: Sequence[str], host: Host) -> None:
        """Start ssh, and wait for the server's hello. Raise LinkError if none comes."""
        self.failure: LinkError | None = None
        self._host = host
        self._ids = count(NO_CALL + 1)
        self._writing = Lock()
        self._closing = Lock()
        self._greeting = _Answer()
        self._waiting = {NO_CALL: self._greeting}
        self._signs_of_life = 0
        self._partial_line = bytearray()
        self._chatter = 0
        self._errors = b""
        self._process, self._socket = _start(ssh_argv(ssh_command, host))
        atexit.register(self.close)
        Thread(target=self._read_until_closed, name=f"link {host.name}", daemon=True).start()
        self._wait(self._greeting, limit=SILENCE)
        if self._greeting.reply is None:
            self.close(LinkError(f"silent for {SILENCE:.0f} s"))
            raise self.failure or LinkError()
        self.hello = self._greeting.reply.result

    def send(self, method: str, arguments: dict[str, Raw], answer: _Answer | None = None) -> int:
        """Send a call once, and return its id. Raise LinkError, having sent nothing, if the link has failed."""
        call = Call(VERSION, next(self._ids), method, arguments)
        with self._closing:
            if self.failure:
                raise LinkError(str(self.failure))
            if answer:
                self._waiting[call.id] = answer
        try:
            with self._writing:
                self._socket.sendall(as_line(call))
        except OSError as error:
            self.close(LinkError(f"the link was lost: {error.strerror or error}"))
        return call.id

    def call(self, method: str, arguments: dict[str, Raw], limit: float) -> Reply:
        """Send a call once, and wait up to `limit` seconds for its reply. Raise LinkLostError if none comes."""
        answer = _Answer()
        call_id = self.send(method, arguments, answer)
        self._wait(answer, limit)
        self._waiting.pop(call_id, None)
        if answer.reply is None:
            raise LinkLostError(str(self.failure or f"still busy after {limit:.0f} s"))
        return answer.reply

    def close(self, failure: LinkError | None = None) -> None:
        """End ssh, and wake every caller. Only the first cause is kept."""
        with self._closing:
            if self.failure:
                return
            self.failure = failure or LinkError("the link was closed")
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            if self._process.returncode is None:
                with suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)  # the group, for a jump host's own ssh
        atexit.unregister(self.close)
        for answer in list(self._waiting.values()):
            answer.has_come.set()

    def _wait(self, answer: _Answer, limit: float) -> None:
        """Wait for an answer, for at most `limit` seconds. Close the link if the host is silent for too long."""
        waited = silent_for = 0.0
        signs_of_life = self._signs_of_life
        while waited < limit and not answer.has_come.wait(TICK):
            waited += TICK
            silent_for = silent_for + TICK if signs_of_life == self._signs_of_life else 0
            signs_of_life = self._signs_of_life
            if silent_for >= SILENCE:
                self.close(LinkError(f"silent for {SILENCE:.0f} s"))

    def _read_until_closed(self) -> None:
        """Hand out replies until the link ends, and then release all that it holds."""
        try:
            self._read_to_end()
            self.close(self._why_ended())
        except LinkError as error:
            self.close(error)
        finally:
            self.close()
            with self._process, self._writing:
                self._socket.close()

    def _read_to_end(self) -> None:
        """Read stdout to its end, and keep the end of stderr."""
        assert self._process.stderr
        errors = self._process.stderr.fileno()
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        poller.register(errors, select.POLLIN)
        while True:
            ready = [descriptor for descriptor, _ in poller.poll()]
            if errors in ready and not self._read_errors():
                poller.unregister(errors)
            if self._socket.fileno() in ready and not self._read_output():
                return

    def _read_errors(self) -> bool:
        """Read what is waiting on stderr, and return whether there was anything."""
        assert self._process.stderr
        data = self._process.stderr.read(READ_SIZE) or b""
        self._errors = (self._errors + data)[-KEPT_ERRORS:]
        return bool(data)

    def _read_output(self) -> bool:
        """Take in what is waiting on stdout, and return whether there was anything."""
        try:
            data = self._socket.recv(READ_SIZE)
        except OSError:
            return False
        *line_ends, rest = data.split(b"\n")
        for line_end in line_ends:
            self._take_line(bytes(self._partial_line) + line_end)
            self._partial_line.clear()
        self._partial_line += rest
        if len(self._partial_line) > LONGEST_MESSAGE:
            raise LinkError(f"it sent a line of over {LONGEST_MESSAGE // 2**20} MB")
        if self._partial_line.startswith(MARK):  # a long reply on a slow link
            self._signs_of_life += 1
        return bool(data)

    def _take_line(self, line: bytes) -> None:
        """Give a reply to whoever waits for it, and pass over anything that the login shell printed."""
        start = line.find(MARK)
        if start < 0:
            self._chatter += len(line) + 1
            if self._chatter > MOST_CHATTER:
                raise LinkError("it keeps printing something other than runroll's answers")
            return
        reply = _parse_reply(line[start:])
        self._chatter = 0
        self._signs_of_life += 1
        if answer := self._waiting.pop(reply.id, None):
            answer.reply = reply
            answer.has_come.set()

    def _why_ended(self) -> LinkError:
        """Return why the output has ended, from how ssh does."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._read_errors()
        ending = Ending(self._process.returncode or 0, self._errors.decode(errors="replace"))
        if self._greeting.reply is None:
            return why_not_started(self._host, ending)
        return LinkError(f"the link was lost: {ending.last_words}")


def _start(argv: list[str]) -> tuple["subprocess.Popen[bytes]", socket.socket]:
    """Start ssh, and return it with a socket that is its stdin and stdout. Unlike a pipe's, its writes time out."""
    try:
        ours, theirs = socket.socketpair()
        with theirs:
            # With no terminal, a jump host's ssh can't ask for a password over the console.
            process = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
    except OSError as error:
        raise LinkError(f"can't run {argv[0]}: {error.strerror}") from None
    assert process.stderr
    os.set_blocking(process.stderr.fileno(), False)  # something that ssh started may keep it open
    ours.settimeout(SILENCE)
    return process, ours


def _parse_reply(line: bytes) -> Reply:
    """Decode a reply. Raise LinkError if the line is none, or is of another version."""
    try:
        reply = msgspec.json.decode(line, type=Reply)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise LinkError(f"it sent something that is not an answer: {error}") from None
    if reply.runroll != VERSION:
        age = "old" if reply.runroll < VERSION else "new"
        raise LinkError(f"its runroll is too {age}: it speaks version {reply.runroll} of the protocol, not {VERSION}")
    return reply
