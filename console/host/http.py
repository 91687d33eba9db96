"""Making HTTP clients, and sending a request that ends on time whatever the other side does."""

import re
import sys
import threading
import time
from collections.abc import Mapping
from functools import cache
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from console import __version__
from console.host.system import is_forked_on_macos
from console.model.errors import RunrollError
from console.text.sanitizing import sanitize

if TYPE_CHECKING:
    import ssl

    import httpx

# httpx would load its own command line, and Rich and Pygments with it. It carries on if that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

# A body of a few plain words, alone or as {"error": "..."}.
_QUOTABLE_BODY = rb'\s*(?:\{"error": ?")?([A-Za-z_ ().]{1,40})(?:"\})?\s*'


class NoResponseError(RunrollError):
    """A request got no answer. The text gives the cause and never the URL, which may be a credential."""


class HttpResponse(NamedTuple):
    """A server's answer."""

    status: int
    body: bytes

    @property
    def is_temporary_failure(self) -> bool:
        """Whether asking again soon might go better."""
        return self.status in (408, 429) or self.status >= 500

    def __str__(self) -> str:
        """Describe the answer, such as `answered 404 "not found"`.

        The body is quoted only if it is a few plain words, since an error page often repeats the URL's path.
        """
        if 300 <= self.status < 400:
            return f"answered {self.status}, a redirect, which is not followed"
        quotable = re.fullmatch(_QUOTABLE_BODY, self.body)
        if quotable is None:
            return f"answered {self.status}"
        return f'answered {self.status} "{sanitize(quotable[1].decode())}"'


@cache
def verifying_ssl_context() -> "ssl.SSLContext":
    """Return a context that trusts certifi's bundle, or SSL_CERT_FILE, and the host's own certificate authorities."""
    import ssl

    import httpx

    try:
        context = httpx.create_ssl_context()
    except OSError:
        return ssl.create_default_context()
    context.load_default_certs()  # where a private authority would be
    return context


def make_client(url: str, timeout: float, *, follow_redirects: bool = False) -> "httpx.Client":
    """Return a client for requests to this URL."""
    import ssl

    import httpx

    # Loading the authorities costs more than a whole ping. A context with none trusts nobody.
    may_need_tls = follow_redirects or not url.startswith("http://")
    context = verifying_ssl_context() if may_need_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.Client(
        verify=context,
        timeout=timeout,
        follow_redirects=follow_redirects,
        headers={"User-Agent": f"runroll/{__version__}"},
    )


def request(
    method: str,
    url: str,
    timeout: float,
    *,
    headers: Mapping[str, str],
    body: bytes | None = None,
    max_bytes: int = 4096,
) -> HttpResponse:
    """Send a request, and return the answer cut to `max_bytes`. Raise NoResponseError if none comes in time.

    Redirects are not followed, so nothing is sent to any other address.
    """
    if not is_forked_on_macos():
        return _request(method, url, timeout, headers, body, max_bytes)
    from console.host.delegate import call_unforked

    try:
        return call_unforked(HttpResponse, _request, method, url, timeout, dict(headers), body, max_bytes)
    except RunrollError as error:
        raise NoResponseError(str(error)) from None


def _request(
    method: str, url: str, timeout: float, headers: Mapping[str, str], body: bytes | None, max_bytes: int
) -> HttpResponse:
    """Do the work of `request` in this process."""
    deadline = _Deadline(timeout)
    results = SimpleQueue[HttpResponse | Exception]()

    def send() -> None:
        extensions = {"trace": deadline.check_before_sending}
        try:
            with (
                make_client(url, timeout + 1) as client,
                client.stream(method, url, headers=headers, content=body, extensions=extensions) as response,
            ):
                received = _read_body(response, max_bytes, deadline)
            results.put(HttpResponse(response.status_code, received))
        except Exception as error:  # a bad URL or proxy setting raises more kinds than httpx's own
            results.put(error)

    # httpx's timeouts bound neither a name lookup nor an answer that drips, so a thread is left to wait for those.
    threading.Thread(target=send, daemon=True).start()
    try:
        result = results.get(timeout=max(timeout, 0))
    except Empty:
        result = TimeoutError()
    if isinstance(result, HttpResponse):
        return result
    if isinstance(result, TimeoutError):
        raise NoResponseError(f"no answer in {timeout:.0f} s")
    raise NoResponseError(_describe_failure(result))


class _Deadline:
    """The time after which a request's thread must stop, since its caller has given up."""

    def __init__(self, seconds: float) -> None:
        self._time = time.monotonic() + seconds

    def check(self) -> None:
        """Raise TimeoutError if the deadline has passed."""
        if time.monotonic() > self._time:
            raise TimeoutError

    def check_before_sending(self, event: str, _: object) -> None:
        """Raise TimeoutError if httpx is about to send the request after the deadline.

        httpx calls this for each trace event. A request that was reported as not sent must not go out later.
        """
        if event.endswith("send_request_headers.started"):
            self.check()


def _read_body(response: "httpx.Response", max_bytes: int, deadline: _Deadline) -> bytes:
    """Return up to `max_bytes` of a response's body. Raise TimeoutError if the deadline passes while reading."""
    received = bytearray()
    for chunk in response.iter_bytes():
        deadline.check()
        received += chunk
        if len(received) >= max_bytes:
            break
    return bytes(received[:max_bytes])


def _describe_failure(error: BaseException) -> str:
    """Say why a request failed, without httpx's own message, which may quote the URL or a header."""
    if message := _system_message(error):
        return sanitize(message)
    name = type(error).__name__
    if name in ("InvalidURL", "UnsupportedProtocol"):
        return "its URL is not a valid http or https one"
    if name == "RemoteProtocolError":
        return "the connection closed with no proper answer"
    return name


def _system_message(error: BaseException | None) -> str | None:
    """Return the first message from the operating system or TLS in an error or its causes, or None if there is none."""
    while error:
        if isinstance(error, OSError):
            message = getattr(error, "verify_message", None) or error.strerror
            if message:
                return message
        error = error.__cause__ or error.__context__
    return None
