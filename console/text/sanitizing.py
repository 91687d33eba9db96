"""Making text safe to show, record or send: secrets are masked, and control characters are made visible.

The secrets are kept for the whole process, so one that is registered anywhere is masked everywhere.
"""

import re
from collections.abc import Iterable
from threading import Lock
from typing import NamedTuple

MASK = "***"
SHORTEST_SECRET = 6  # masking anything shorter would blank out ordinary words and numbers
LONGEST_SECRET = 4096
LONGEST_WORD = 12


class _CredentialPattern(NamedTuple):
    """A kind of credential that is known by how it is written."""

    cues: tuple[str, ...]  # a regex is slow to compile and to search for, so it is tried only on text with one of these
    regex: str  # its first group is kept, and the rest of the match is masked


_SECRET_NAME = r"(?:secret|token|passw(?:or)?d|passphrase|api[_-]?key|access[_-]?key|private[_-]?key|credentials?)"
_ASSIGNED_VALUE = r"(?!\$)(?:\"[^\"$]*\"|'[^']*'|[^\s&\"',;]+)"  # quoted or bare, but not a reference to a variable
_AFTER_OTHER_SCHEME = "(?<!postgresql)(?<!postgres)(?<!mysql)(?<!mariadb)(?<!ssh)"  # their user is never a token
_CREDENTIAL_PATTERNS = (
    # The user and password in a URL, and the same once the URL has been tidied as a path.
    _CredentialPattern(("://",), rf"((?:{_AFTER_OTHER_SCHEME}|(?=://[^/\s@]{{0,512}}:))://)[^/\s\"'<>]{{1,512}}(?=@)"),
    _CredentialPattern((":/",), r"(\w:/)[^/\s@:]{0,256}:[^/\s@]{1,256}(?=@)"),
    # The paths of ping URLs and webhooks, and the keys of Healthchecks.
    _CredentialPattern(
        ("hc-ping.", "cronitor.", "hooks", "/api/push/"),
        r"(hc-ping\.com/|cronitor\.link/|hooks\.slack\.com/|/api/webhooks/|/api/push/)[^\s\"'<>]+",
    ),
    _CredentialPattern(("/hooks/",), r"(://[^/\s]{1,256}/hooks/)[^\s\"'<>]+"),
    _CredentialPattern(("/ping/", "hcr_", "hcw_"), r"(/ping/|\bhc[rw]_)[\w-]{20,}"),
    # Values in variables, headers and JSON whose names say that they are secret.
    _CredentialPattern(("_pwd=",), rf"(\w_pwd=){_ASSIGNED_VALUE}"),
    _CredentialPattern(("bearer ", "basic "), r"(\b(?:bearer|authorization: basic) )[\w.~+/=-]{8,}"),
    _CredentialPattern(
        ("secret", "token", "pass", "key", "credential"),
        rf"({_SECRET_NAME}[\"']?(?:=|(?<=[\"']): ?|(?<=key): )){_ASSIGNED_VALUE}",
    ),
)
_UNSAFE_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")  # control, format, surrogate, line and paragraph separator

_secrets: tuple[str, ...] = ()  # longest first, so that one that holds another is masked whole
_names: frozenset[str] = frozenset()
_names_with_secrets: re.Pattern[str] | None = None
_registering = Lock()


def is_secret_name(name: str) -> bool:
    """Return whether a variable's name says that its value is a credential."""
    if name.startswith("RUNROLL_") or name.upper().endswith(("_FILE", "_PATH", "_DIR")):
        return False
    pattern = rf"{_SECRET_NAME}|(?:^|_)(?:key|pass|dsn|auth|ping|(?:web)?hook)(?:_url)?$|._pwd?$"
    return re.search(pattern, name, re.I) is not None


def register_secrets(values: Iterable[str]) -> None:
    """Mask these values from now on, wherever they appear."""
    global _secrets
    long_enough = {value for value in values if len(value) >= SHORTEST_SECRET}
    if not long_enough:
        return
    with _registering:
        _secrets = tuple(sorted(long_enough.union(_secrets), key=len, reverse=True))
        _update_names_with_secrets()


def register_public_names(names: Iterable[str]) -> None:
    """Leave these names unmasked from now on, since commands and scripts must be able to use them."""
    global _names
    with _registering:
        _names = _names.union(names)
        _update_names_with_secrets()


def _update_names_with_secrets() -> None:
    """Rebuild the pattern that matches each public name of which a secret is a part."""
    global _names_with_secrets
    every_name = "\n".join(_names)
    secrets_in_names = [secret for secret in _secrets if secret in every_name]
    names = [name for name in _names if any(secret in name and secret != name for secret in secrets_in_names)]
    if not names:
        _names_with_secrets = None
        return
    names.sort(key=len, reverse=True)
    alternatives = "|".join(map(re.escape, names))
    _names_with_secrets = re.compile(f"({alternatives})")


def known_secrets() -> tuple[str, ...]:
    """Return the registered secrets, longest first."""
    return _secrets


def redact(text: str) -> str:
    """Mask the registered secrets in text, and anything that is written like a credential."""
    if text in _names:
        return text
    for secret in _secrets:
        if secret in text:
            text = _mask_outside_names(secret, text)
    # Every cell of every screen comes through here, and most have none of these.
    may_hold_credential = "=" in text or "/" in text or ": " in text or '":' in text or "earer " in text or "hc" in text
    if may_hold_credential:
        return _mask_credentials(text)
    return text


def _mask_credentials(text: str) -> str:
    """Mask whatever matches one of the credential patterns."""
    lowered = text.lower()
    can_trust_cues = text.isascii()  # beyond ASCII, a regex and `lower` disagree on case
    for cues, regex in _CREDENTIAL_PATTERNS:
        if not can_trust_cues or any(map(lowered.__contains__, cues)):
            text = re.sub(regex, rf"\g<1>{MASK}", text, flags=re.I)
    return text


def _mask_outside_names(secret: str, text: str) -> str:
    """Mask one secret, except where it is part of a public name."""
    if _names_with_secrets is None or _names_with_secrets.search(secret):
        return _mask_secret(secret, text)
    pieces = _names_with_secrets.split(text)  # the names are at the odd places
    pieces[::2] = [_mask_secret(secret, piece) for piece in pieces[::2]]
    return "".join(pieces)


def _mask_secret(secret: str, text: str) -> str:
    """Return text with one secret masked.

    A secret that is an ordinary word, such as `postgres`, is not masked where it is part of a longer id or a path.
    """
    is_ordinary_word = secret.isalpha() and secret.islower() and len(secret) <= LONGEST_WORD
    if is_ordinary_word:
        return re.sub(rf"(?:(?<![\w/])(?<!\w[.-])|(?<=-p)){secret}(?![\w/]|[.-]\w)|{secret}(?=@)", MASK, text)
    return text.replace(secret, MASK)


def sanitize(text: str, *, multiline: bool = False) -> str:
    """Make text safe for a terminal: mask its secrets, and put a visible mark for each control or format character.

    A tab becomes a space, as does a line break unless `multiline` is set.
    """
    text = redact(text)
    if text.isprintable():
        return text
    from unicodedata import category

    text = text.replace("\r\n", "\n").replace("\t", " ")
    replacements = {ord(char): "\ufffd" for char in set(text) if category(char) in _UNSAFE_CATEGORIES}
    replacements[ord("\n")] = "\n" if multiline else " "
    return text.translate(replacements)


def truncate(text: str, limit: int) -> str:
    """Cut text to `limit` characters. Text that needs cutting is masked first, as half a secret can't be recognised."""
    if len(text) <= limit:
        return text
    return redact(text[: limit + LONGEST_SECRET])[:limit]


def escape_surrogates(text: str) -> str:
    """Return text with each byte that was not UTF-8 written as a backslash escape, so SQLite and JSON accept it."""
    return text.encode(errors="backslashreplace").decode()
