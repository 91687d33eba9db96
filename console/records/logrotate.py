"""The folders to which logrotate's own config sends old generations."""

import os
import re
import shlex
from contextlib import suppress
from fnmatch import fnmatchcase

from console.records.faults import MB, UnreadableSourceError
from console.records.files import open_source_file

CONFIG, INCLUDED = "/etc/logrotate.conf", "/etc/logrotate.d"
_SCRIPTS = ("prerotate", "postrotate", "firstaction", "lastaction", "preremove")


class OldFolders:
    """Each `olddir`, with the files that it is for. Whatever can't be read or parsed is passed over."""

    def __init__(self) -> None:
        self._rules: list[tuple[str, str]] = []
        paths = [CONFIG]
        with suppress(OSError):
            paths += [os.path.join(INCLUDED, name) for name in sorted(os.listdir(INCLUDED))]
        text = "\n".join(map(_text_of, paths))
        if "olddir" in text:
            self._parse(text)

    def of(self, path: str) -> list[str]:
        folders = (folder for pattern, folder in self._rules if fnmatchcase(path, pattern))
        return [os.path.normpath(os.path.join(os.path.dirname(path), folder)) for folder in folders]

    def _parse(self, text: str) -> None:
        patterns: list[str] = []
        default = folder = None
        in_block = in_script = False
        for line in text.splitlines():
            words = _words(line)
            first = words[0] if words else ""
            if in_script or first in _SCRIPTS:
                in_script = first != "endscript"
            elif first in ("olddir", "noolddir"):
                folder = words[-1] if first == "olddir" and words[1:] else None
                default = default if in_block else folder
            elif first == "}":
                self._rules += [(pattern, folder) for pattern in patterns if folder]
                patterns, folder, in_block = [], default, False
            elif not in_block and first.startswith(("/", "{")):
                patterns += [word for word in words if word != "{"]
                in_block = "{" in words


def _words(line: str) -> list[str]:
    try:
        return shlex.split(re.sub(r"\{\s*$", " {", line), comments=True)
    except ValueError:
        return []


def _text_of(path: str) -> str:
    try:
        with open_source_file(path) as stream:
            return os.fsdecode(stream.read(MB))
    except (OSError, UnreadableSourceError):
        return ""
