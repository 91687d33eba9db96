"""The syntax of unit files: settings, quoted words, specifiers and time spans."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_UNIT_SECONDS = {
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
_WORD_PIECE = re.compile(
    r"""(\s+)|"((?>(?:\\.|[^"\\])*))"|'((?>(?:\\.|[^'\\])*))'|((?>(?:\\.|[^\s"'\\])+))|(.)""", re.DOTALL
)
_FILE_VALUE = r"""'([^']*+)'|"((?>(?:\\.|[^"\\])*))"|((?>(?:\\.|[^\n\\])*))"""
_FILE_VARIABLE = rf"^[ \t]*+([A-Za-z_]\w*+)[ \t]*+=[ \t]*+(?:{_FILE_VALUE})"


class UnitSetting(NamedTuple):
    """One `Key=value` line of a unit file."""

    section: str
    key: str
    value: str
    where: str  # file and line


def parse_unit(text: str, path: str) -> list[UnitSetting]:
    """Return the settings in a unit file's text, in order."""
    settings = []
    section = ""
    for number, line in _joined_lines(text):
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1]
        elif equals:
            settings.append(UnitSetting(section, key.strip(), value.strip(), f"{path}:{number}"))
    return settings


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield (line number, text) for each line that is no comment. A final backslash joins a line to the next."""
    rows = re.split("\r\n|\n|\r", text.removeprefix("\ufeff"))
    rows.append("")  # this ends a last line that is continued
    parts: list[str] = []
    first_number = 0
    for number, row in enumerate(rows, 1):
        if row.lstrip().startswith(("#", ";")):
            continue
        if not parts:
            first_number = number
        trailing_backslashes = len(row) - len(row.rstrip("\\"))
        if trailing_backslashes % 2:
            parts.append(row[:-1])
        else:
            yield first_number, " ".join([*parts, row]).strip()
            parts = []


def split_words(value: str) -> list[str]:
    """Split a command or an `Environment=` line into words. Raises ValueError if a quote is left open."""
    words: list[str] = []
    is_in_word = False
    for piece in _WORD_PIECE.finditer(value):
        blank, double_quoted, single_quoted, bare, stray = piece.groups()
        if stray:
            raise ValueError("a quote is not closed")
        if blank:
            is_in_word = False
            continue
        if not is_in_word:
            words.append("")
            is_in_word = True
        words[-1] += _ESCAPE.sub(_unescape, double_quoted or single_quoted or bare or "")
    return words


def quote_word(word: str) -> str:
    """Quote a word for a unit file, so that `split_words` gives it back. Its % and $ keep their meaning."""
    if re.fullmatch(r"[\w@%+=:,./$-]+", word):
        return word
    word = re.sub(r'["\\]', r"\\\g<0>", word)
    word = re.sub(r"[\x00-\x1f\x7f]", lambda control: f"\\x{ord(control[0]):02x}", word)
    return f'"{word}"'


def _unescape(match: re.Match[str]) -> str:
    byte, code_point, octal, letter = match.groups()
    if letter:
        return _ESCAPES.get(letter, match[0])
    if octal:
        return chr(int(octal, 8))
    return chr(int(byte or code_point, 16))


def fill_specifiers(text: str, specifiers: Mapping[str, str]) -> str:
    """Replace specifiers such as %i by their values. One that is not known stays as written."""
    if "%" not in text:
        return text
    return re.sub("%(.)", lambda match: specifiers.get(match[1], match[0]), text)


def name_specifiers(unit: str) -> dict[str, str]:
    """Return the specifiers that follow from a unit's name, such as %n and %i, by their letters."""
    stem = unit.rpartition(".")[0]
    prefix, _, instance = stem.partition("@")
    escaped = {"p": prefix, "i": instance, "j": prefix.rpartition("-")[2]}
    unescaped = {key.upper(): _ESCAPE.sub(_unescape, text.replace("-", "/")) for key, text in escaped.items()}
    path = "/" + (unescaped["I"] or unescaped["P"]).lstrip("/")
    specifiers = {"%": "%", "n": unit, "N": stem, "f": path, **escaped, **unescaped}
    if stem.endswith("@"):
        # A bare template has no instance, and a blank in its place could turn /srv/%i into /srv/.
        specifiers |= {"i": "%i", "I": "%I", "f": "%f"}
    return specifiers


def parse_time_span(text: str) -> float:
    """Return the seconds in `90`, `5min` or `1h 30m`. Raises ValueError."""
    if text == "infinity":
        return float("inf")
    if re.fullmatch(f"(?>(?:{_SPAN_PART})+)", text):
        parts = re.findall(_SPAN_PART, text)
        if all(unit in _UNIT_SECONDS for _, unit in parts):
            return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    raise ValueError("not a time span; write it like 90s, 5min or 1h 30min")


def is_true(text: str) -> bool:
    """Return whether systemd reads this value as yes."""
    return text.lower() in ("1", "yes", "y", "true", "t", "on")


def parse_environment_file(text: str) -> dict[str, str]:
    """Read variables as `EnvironmentFile=` does, which is not as a shell does: `export NAME=value` sets nothing."""
    env = {}
    for match in re.finditer(_FILE_VARIABLE, text, re.MULTILINE | re.DOTALL | re.ASCII):
        name, single_quoted, double_quoted, bare = match.groups()
        if single_quoted is not None:
            env[name] = single_quoted
        elif double_quoted is not None:
            env[name] = re.sub(r'\\(["\\`$])|\\\n', r"\1", double_quoted)
        else:
            env[name] = re.sub(r"\\(.)|\\\n", r"\1", bare.rstrip())
    return env
