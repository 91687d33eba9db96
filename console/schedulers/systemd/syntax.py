"""The syntax of unit files: settings, quoted words, specifiers and time spans."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_SECONDS = {
    **dict.fromkeys(("us", "usec", "µs", "μs"), 1e-6),
    **dict.fromkeys(("ms", "msec"), 1e-3),
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
    **dict.fromkeys(("M", "month", "months"), 2629800),
    **dict.fromkeys(("y", "year", "years"), 31557600),
}
_SPAN_PART = r"([0-9]{1,15}+(?>(?:\.[0-9]++)?))\s*+([^\W\d]*+)\s*+"
_ESCAPES = dict(zip("abfnrtvs\\\"'", "\a\b\f\n\r\t\v \\\"'", strict=True))
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|([0-3][0-7]{2})|(.))")
_PIECE = re.compile(
    r"""(\s+)|"((?>(?:\\.|[^"\\])*))"|'((?>(?:\\.|[^'\\])*))'|((?>(?:\\.|[^\s"'\\])+))|(.)""", re.DOTALL
)


class UnitSetting(NamedTuple):
    section: str
    key: str
    value: str
    where: str  # file and line


def parse_unit(text: str, path: str) -> list[UnitSetting]:
    settings, section, parts, first = [], "", list[str](), 0
    for number, row in enumerate([*re.split("\r\n|\n|\r", text.removeprefix("\ufeff")), ""], 1):
        if row.lstrip().startswith(("#", ";")):
            continue
        first = first if parts else number
        if (len(row) - len(row.rstrip("\\"))) % 2:
            parts.append(row[:-1])
            continue
        line, parts = " ".join([*parts, row]).strip(), []
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1]
        elif equals:
            settings.append(UnitSetting(section, key.strip(), value.strip(), f"{path}:{first}"))
    return settings


def split_words(value: str) -> list[str]:
    """The words of a command or of `Environment=`. Raises ValueError if a quote is left open."""
    words: list[str] = []
    fresh = True
    for piece in _PIECE.finditer(value):
        if piece[5]:
            raise ValueError("a quote is not closed")
        if not piece[1]:
            text = _ESCAPE.sub(_unescape, piece[2] or piece[3] or piece[4] or "")
            words.append(text if fresh else words.pop() + text)
        fresh = bool(piece[1])
    return words


def _unescape(match: re.Match[str]) -> str:
    if match[4]:
        return _ESCAPES.get(match[4], match[0])
    return chr(int(match[3], 8) if match[3] else int(match[1] or match[2], 16))


def fill_specifiers(text: str, specifiers: Mapping[str, str]) -> str:
    return re.sub("%(.)", lambda match: specifiers.get(match[1], match[0]), text) if "%" in text else text


def name_specifiers(unit: str) -> dict[str, str]:
    stem = unit.rpartition(".")[0]
    prefix, _, instance = stem.partition("@")
    escaped = {"p": prefix, "i": instance, "j": prefix.rpartition("-")[2]}
    plain = {key.upper(): _ESCAPE.sub(_unescape, text.replace("-", "/")) for key, text in escaped.items()}
    names = {"%": "%", "n": unit, "N": stem, "f": "/" + (plain["I"] or plain["P"]).lstrip("/"), **escaped, **plain}
    # A bare template has no instance, and a blank in its place could turn /srv/%i into /srv/.
    return names | {"i": "%i", "I": "%I", "f": "%f"} if stem.endswith("@") else names


def parse_span(text: str) -> float:
    """Seconds in `90`, `5min` or `1h 30m`. Raises ValueError."""
    if text == "infinity":
        return float("inf")
    parts = re.findall(_SPAN_PART, text) if re.fullmatch(f"(?>(?:{_SPAN_PART})+)", text) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError("not a time span; write it like 90s, 5min or 1h 30min")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def is_true(text: str) -> bool:
    return text.lower() in ("1", "yes", "y", "true", "t", "on")


def parse_environment_file(text: str) -> dict[str, str]:
    """As `EnvironmentFile=` reads it, which is not as a shell does: `export NAME=value` sets nothing."""
    value = r"""'([^']*+)'|"((?>(?:\\.|[^"\\])*))"|((?>(?:\\.|[^\n\\])*))"""
    env = {}
    for match in re.finditer(rf"^[ \t]*+([A-Za-z_]\w*+)[ \t]*+=[ \t]*+(?:{value})", text, re.M | re.S | re.A):
        if match[2] is not None:
            env[match[1]] = match[2]
        elif match[3] is not None:
            env[match[1]] = re.sub(r'\\(["\\`$])|\\\n', r"\1", match[3])
        else:
            env[match[1]] = re.sub(r"\\(.)|\\\n", r"\1", match[4].rstrip())
    return env
