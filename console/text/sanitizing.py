"""The one sanitiser and secret redactor, for everything that we show, record or send."""

import re
from collections.abc import Iterable
from threading import Lock

MASK = "***"
SHORTEST_SECRET = 6  # masking anything shorter would blank out ordinary words and numbers
LONGEST_SECRET = 4096
LONGEST_WORD = 12

_SECRET_NAME = r"(?:secret|token|passw(?:or)?d|passphrase|api[_-]?key|access[_-]?key|private[_-]?key|credentials?)"
# Credentials that are known by their shape, of which the first group is kept. A pattern is slow to compile and to
# search for, so it is tried only on text that holds one of its cues.
_SHAPES = (
    (("://",), r"(://)[^/\s\"'<>]{1,512}(?=@)"),
    ((":/",), r"(\w:/)[^/\s@:]{0,256}:[^/\s@]{1,256}(?=@)"),  # the same, once it has been tidied as a path
    (
        ("hc-ping.", "cronitor.", "hooks", "/api/push/"),
        r"(hc-ping\.com/|cronitor\.link/|hooks\.slack\.com/|/api/webhooks/|/api/push/)[^\s\"'<>]+",
    ),
    (("/hooks/",), r"(://[^/\s]{1,256}/hooks/)[^\s\"'<>]+"),
    (("/ping/", "hcr_", "hcw_"), r"(/ping/|\bhc[rw]_)[\w-]{20,}"),
    (("_pwd=",), r"(\w_pwd=)(?!\$)(?:\"[^\"$]*\"|'[^']*'|[^\s&\"',;]+)"),
    (("bearer ", "basic "), r"(\b(?:bearer|authorization: basic) )[\w.~+/=-]{8,}"),
    (
        ("secret", "token", "pass", "key", "credential"),
        rf"({_SECRET_NAME}[\"']?(?:=|(?<=[\"']): ?|(?<=key): ))(?!\$)(?:\"[^\"$]*\"|'[^']*'|[^\s&\"',;]+)",
    ),
)
_secrets: tuple[str, ...] = ()
_names: frozenset[str] = frozenset()
_names_with_secrets: re.Pattern[str] | None = None
_hiding = Lock()


def is_secret_name(name: str) -> bool:
    """Whether a variable's name says that its value is a credential."""
    if name.startswith("RUNROLL_") or name.upper().endswith(("_FILE", "_PATH", "_DIR")):
        return False
    return bool(
        re.search(rf"{_SECRET_NAME}|(?:^|_)(?:key|pass|dsn|auth|ping|(?:web)?hook)(?:_url)?$|._pwd?$", name, re.I)
    )


def register_secrets(values: Iterable[str]) -> None:
    """From now on, mask these values wherever they appear."""
    global _secrets
    if fresh := {value for value in values if len(value) >= SHORTEST_SECRET}:
        with _hiding:
            _secrets = tuple(sorted(fresh.union(_secrets), key=len, reverse=True))
            _find_names_with_secrets()


def register_public_names(names: Iterable[str]) -> None:
    """From now on, leave these names as they are, since commands and scripts must be able to use them."""
    global _names
    with _hiding:
        _names = _names.union(names)
        _find_names_with_secrets()


def _find_names_with_secrets() -> None:
    global _names_with_secrets
    every_name = "\n".join(_names)
    inside = [secret for secret in _secrets if secret in every_name]
    names = [name for name in _names if any(secret in name and secret != name for secret in inside)]
    longest_first = sorted(names, key=len, reverse=True)
    _names_with_secrets = re.compile(f"({'|'.join(map(re.escape, longest_first))})") if names else None


def known_secrets() -> tuple[str, ...]:
    return _secrets


def _mask(secret: str, text: str) -> str:
    """Mask one secret, except where it is part of a name."""
    if _names_with_secrets is None or _names_with_secrets.search(secret):
        return _mask_anywhere(secret, text)
    pieces = _names_with_secrets.split(text)
    pieces[::2] = [_mask_anywhere(secret, piece) for piece in pieces[::2]]
    return "".join(pieces)


def _mask_anywhere(secret: str, text: str) -> str:
    """Mask one secret. If it is an ordinary word, such as `postgres`, it stays inside a longer id or a path."""
    if secret.isalpha() and secret.islower() and len(secret) <= LONGEST_WORD:
        return re.sub(rf"(?:(?<![\w/])(?<!\w[.-])|(?<=-p)){secret}(?![\w/]|[.-]\w)|{secret}(?=@)", MASK, text)
    return text.replace(secret, MASK)


def redact(text: str) -> str:
    """Mask the secrets in free text."""
    if text in _names:
        return text
    for secret in _secrets:
        if secret in text:
            text = _mask(secret, text)
    if "=" in text or "/" in text or ": " in text or '":' in text or "earer " in text or "hc" in text:
        lower, is_ascii = text.lower(), text.isascii()  # beyond ASCII, a pattern and `lower` disagree on case
        for cues, shape in _SHAPES:
            if not is_ascii or any(map(lower.__contains__, cues)):
                text = re.sub(shape, rf"\g<1>{MASK}", text, flags=re.I)
    return text


def escape_surrogates(text: str) -> str:
    """Spell out the bytes of a file's name that are not UTF-8, which SQLite and JSON would refuse."""
    return text.encode(errors="backslashreplace").decode()


def truncate(text: str, limit: int) -> str:
    """Its start. Secrets are masked first, since half of one would no longer be recognised."""
    return text if len(text) <= limit else redact(text[: limit + LONGEST_SECRET])[:limit]


def sanitize(text: str, *, multiline: bool = False) -> str:
    """Text that is safe for a terminal: no secrets, and a visible mark for each control or format character."""
    text = redact(text)
    if text.isprintable():
        return text
    from unicodedata import category

    text = text.replace("\r\n", "\n").replace("\t", " ")
    newline = "\n" if multiline else " "
    unsafe = ("Cc", "Cf", "Cs", "Zl", "Zp")
    marks = {ord(char): newline if char == "\n" else "\ufffd" for char in set(text) if category(char) in unsafe}
    return text.translate(marks)
