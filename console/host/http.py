"""The one place that makes HTTP clients, and a request that ends on time whatever the other side does."""

import re
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from console import __version__
from console.model.errors import RunrollError
from console.text.sanitizing import sanitize

if TYPE_CHECKING:
    import ssl

    import httpx

# httpx would load its own command line, and Rich and Pygments with it. It carries on if that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


class NoResponseError(RunrollError):
    """Its text gives the cause and never the URL, which may be a credential."""


class HttpResponse(NamedTuple):
    status: int
    body: bytes

    @property
    def is_temporary_failure(self) -> bool:
        """Whether asking again soon might go better."""
        return self.status in (408, 429) or self.status >= 500

    def __str__(self) -> str:
        """Only a few plain words are quoted, since an error page often repeats the path that was asked for."""
        words = re.fullmatch(rb'\s*(?:\{"error": ?")?([A-Za-z_ ().]{1,40})(?:"\})?\s*', self.body)
        if 300 <= self.status < 400:
            return f"answered {self.status}, a redirect, which is not followed"
        return f"answered {self.status}" + (f' "{sanitize(words[1].decode())}"' if words else "")


@cache
def verifying_ssl_context() -> "ssl.SSLContext":
    """Trusts certifi's bundle, or SSL_CERT_FILE, and the host's own store, where a private authority would be."""
    import ssl

    import httpx

    try:
        context = httpx.create_ssl_context()
    except OSError:
        return ssl.create_default_context()
    context.load_default_certs()
    return context


def make_client(url: str, patience: float, *, follow_redirects: bool = False) -> "httpx.Client":
    import ssl

    import httpx

    # Loading the authorities costs more than a whole ping. A context with none trusts nobody.
    plain = url.startswith("http://") and not follow_redirects
    return httpx.Client(
        verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else verifying_ssl_context(),
        timeout=patience,
        follow_redirects=follow_redirects,
        headers={"User-Agent": f"runroll/{__version__}"},
    )


def request(
    method: str, url: str, patience: float, *, headers: Mapping[str, str], body: bytes | None = None, most: int = 4096
) -> HttpResponse:
    """The answer, cut after `most` bytes. Redirects are not followed, so nothing is sent to any other address.

    httpx's timeouts bound neither a name lookup nor an answer that drips, so a thread is left to wait for those.
    """
    deadline = time.monotonic() + patience
    outcome = SimpleQueue[HttpResponse | Exception]()

    def give_up_if_late(*_: object) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    def trace(event: str, _: object) -> None:
        if event.endswith("send_request_headers.started"):  # what was reported as not sent must not go out later
            give_up_if_late()

    def exchange() -> None:
        try:
            with (
                make_client(url, patience + 1) as session,
                session.stream(method, url, headers=headers, content=body, extensions={"trace": trace}) as response,
            ):
                received = bytearray()
                for chunk in response.iter_bytes():
                    give_up_if_late()
                    received += chunk
                    if len(received) >= most:
                        break
            outcome.put(HttpResponse(response.status_code, bytes(received[:most])))
        except Exception as error:  # a bad URL or proxy setting raises more kinds than httpx's own
            outcome.put(error)

    threading.Thread(target=exchange, daemon=True).start()
    result: HttpResponse | Exception = TimeoutError()
    with suppress(Empty):
        result = outcome.get(timeout=max(patience, 0))
    if isinstance(result, HttpResponse):
        return result
    raise NoResponseError(f"no answer in {patience:.0f} s" if isinstance(result, TimeoutError) else _cause(result))


def _cause(error: BaseException) -> str:
    """The system's own words, if it had any. httpx's may quote the URL or a header."""
    name = type(error).__name__
    reason: BaseException | None = error
    while reason:
        if isinstance(reason, OSError) and (words := getattr(reason, "verify_message", None) or reason.strerror):
            return sanitize(words)
        reason = reason.__cause__ or reason.__context__
    if name in ("InvalidURL", "UnsupportedProtocol"):
        return "its URL is not a valid http or https one"
    return "the connection closed with no proper answer" if name == "RemoteProtocolError" else name
