"""The folders to which logrotate's own config sends old generations."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from msgspec import Struct

from console.records.faults import MB, UnreadableSourceError
from console.records.files import open_source_file

CONFIG, INCLUDED = "/etc/logrotate.conf", "/etc/logrotate.d"
_SCRIPTS = ("prerotate", "postrotate", "firstaction", "lastaction", "preremove")


class OldFolders:
    """Each `olddir`, with the files that it is for. Whatever can't be read or parsed is passed over."""

    def __init__(self) -> None:
        paths = [CONFIG]
        with suppress(OSError):
            paths += [os.path.join(INCLUDED, name) for name in sorted(os.listdir(INCLUDED))]
        text = "\n".join(map(_read_text, paths))
        self._rules = list(_parse_rules(text)) if "olddir" in text else []

    def for_path(self, path: str) -> list[str]:
        """Return the folders to which logrotate may have moved this file's generations."""
        folders = (rule.folder for rule in self._rules if fnmatchcase(path, rule.pattern))
        return [os.path.normpath(os.path.join(os.path.dirname(path), folder)) for folder in folders]


class _OldFolderRule(Struct, frozen=True):
    """The `olddir` for the files that match one pattern."""

    pattern: str
    folder: str


def _parse_rules(text: str) -> Iterator[_OldFolderRule]:
    """Yield a rule for each pattern whose block has an `olddir`, or inherits one from before the block."""
    patterns: list[str] = []
    default = folder = None
    in_block = False
    for words in _directives(text):
        if words[0] in ("olddir", "noolddir"):
            folder = _folder_named(words)
            if not in_block:
                default = folder
        elif words[0] == "}":
            if folder:
                yield from (_OldFolderRule(pattern, folder) for pattern in patterns)
            patterns, folder, in_block = [], default, False
        elif not in_block and words[0].startswith(("/", "{")):
            patterns += [word for word in words if word != "{"]
            in_block = "{" in words


def _folder_named(words: list[str]) -> str | None:
    """Return the folder in an `olddir FOLDER` line, or None for `noolddir` or a line that names no folder."""
    if words[0] == "olddir" and len(words) > 1:
        return words[-1]
    return None


def _directives(text: str) -> Iterator[list[str]]:
    """Yield the words of each line that has any, apart from the lines of scripts."""
    in_script = False
    for words in filter(None, map(_split_words, text.splitlines())):
        if in_script or words[0] in _SCRIPTS:
            in_script = words[0] != "endscript"
        else:
            yield words


def _split_words(line: str) -> list[str]:
    """Split a line of logrotate's config into words, without comments. A line with bad quoting gives none."""
    try:
        return shlex.split(re.sub(r"\{\s*$", " {", line), comments=True)
    except ValueError:
        return []


def _read_text(path: str) -> str:
    """Return the start of a config file, or no text if it can't be read."""
    try:
        with open_source_file(path) as stream:
            return os.fsdecode(stream.read(MB))
    except (OSError, UnreadableSourceError):
        return ""
