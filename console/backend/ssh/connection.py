"""Calling methods on a host, over one link that is made when it is needed, and made again once it is lost."""

import inspect
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from math import inf
from threading import BoundedSemaphore, Lock, Timer
from typing import Any, Concatenate, ParamSpec, TypeVar

from msgspec import Raw

from console.backend.serve.host import ServedHost
from console.backend.ssh.command import LinkError, TurnedAwayError
from console.backend.ssh.incoming import Incoming
from console.backend.ssh.link import Link
from console.backend.wire.messages import Caller, Hello, as_json
from console.backend.wire.methods import METHODS, Method, types_of
from console.backend.wire.values import Outgoing
from console.host.system import hostname
from console.host.users import operator_name
from console.model.hosts import Host

P = ParamSpec("P")
T = TypeVar("T")

LONGEST_CALL = 30.0  # seconds, however many signs of life come, unless the method may take long
MOST_STARTING = 32  # hosts that are being reached for the first time
LONGEST_TURN = 3.0  # seconds for which one of those keeps the next from starting
RETRY_PAUSES = (0.3, 0.6, 1.2, 2.4)  # at most, in seconds, after an sshd has turned us away

_turns = BoundedSemaphore(MOST_STARTING)


class Connection:
    """The way to one host. No call is ever sent twice."""

    def __init__(self, ssh_command: Sequence[str], host: Host, incoming: Incoming, *, keeps_looking: bool) -> None:
        self.version: str | None = None  # of the host's runroll, once it has said
        self._ssh_command = ssh_command
        self._host = host
        self._incoming = incoming
        self._caller = Caller(operator_name(), hostname(), keeps_looking)
        self._connecting = Lock()
        self._link: Link | None = None
        self._attempts = 0
        self._last_failure = LinkError()
        self._is_closed = False

    def link(self) -> Link:
        """Return a link that works, connecting if need be. Callers that come during an attempt share its failure."""
        attempts = self._attempts
        with self._connecting:
            if self._is_closed:
                raise LinkError("the link was closed")
            if self._link and not self._link.failure:
                return self._link
            if attempts != self._attempts:
                raise self._last_failure
            try:
                with nullcontext() if attempts else _turn_to_start():
                    self._link = self._connect()
            except LinkError as error:
                self._last_failure = type(error)(self._incoming.text(str(error)))
                raise self._last_failure from None
            finally:
                self._attempts += 1
            return self._link

    def _connect(self) -> Link:
        """Make a link, and say who we are."""
        link = self._start_link()
        try:
            self.version = self._incoming.decode(link.hello, Hello).version
        except ValueError as error:
            link.close()
            raise LinkError(f"its hello can't be understood: {error}") from None
        if self._is_closed:
            link.close()
        link.send(ServedHost.introduce.__name__, {"caller": as_json(Outgoing().rewrite(self._caller))})
        return link

    def _start_link(self) -> Link:
        """Start ssh, and start it again if a busy sshd or jump host drops it. Nothing has been sent by then."""
        for pause in RETRY_PAUSES:
            try:
                return Link(self._ssh_command, self._host)
            except TurnedAwayError:
                time.sleep(random.uniform(pause / 2, pause))
        return Link(self._ssh_command, self._host)

    def call(self, method: Callable[Concatenate[Any, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the host's method that has the name and the types of this one."""
        return self.call_on(self.link(), method, *args, **kwargs)

    def call_on(self, link: Link, method: Callable[Concatenate[Any, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a method over one link and no later one, for what only that link's server remembers."""
        may_take_long = METHODS.get(method.__name__, Method()).may_take_long
        arguments = _encode_arguments(method, args, kwargs)
        reply = link.call(method.__name__, arguments, inf if may_take_long else LONGEST_CALL)
        if reply.failure:
            raise reply.failure.as_error(self._incoming.text(reply.failure.message))
        try:
            result: T = self._incoming.decode(reply.result, types_of(method)["return"])
        except ValueError as error:
            raise LinkError(f"runroll {self.version} there answered what this version can't read: {error}") from None
        return result

    def close(self) -> None:
        """End the link, and make no other."""
        self._is_closed = True
        if self._link:
            self._link.close()


def _encode_arguments(method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Raw]:
    """Return a call's arguments by name. A callback, such as one for progress, stays here."""
    _, *given = inspect.signature(method).bind(None, *args, **kwargs).arguments.items()
    return {name: as_json(Outgoing().rewrite(value)) for name, value in given if not callable(value)}


@contextmanager
def _turn_to_start() -> Iterator[None]:
    """Wait until few enough hosts are being reached. One that hangs gives up its turn, and so holds up no other."""
    _turns.acquire()
    given_up = Lock()

    def give_up() -> None:
        if given_up.acquire(blocking=False):
            _turns.release()

    timer = Timer(LONGEST_TURN, give_up)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        give_up()
