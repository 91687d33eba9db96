"""`cron:TEXT`: finding the line that a config means, and the words that would select each line."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from console.model.errors import EntryGoneError
from console.model.scheduler import Problem, SchedulerEntry, command_line
from console.schedulers.entries import main_words
from console.schedulers.shell import simple_commands
from console.text.sanitizing import redact

MOST_LISTED = 10


class CronLines:
    def __init__(self, entries: Sequence[SchedulerEntry], problems: Sequence[Problem]) -> None:
        self.problems = problems
        self._lines = [(command_line(entry.command).strip(), entry) for entry in entries]
        self._logged = Counter((entry.user, entry.logged_as) for entry in entries if entry.enabled)

    def all(self) -> list[SchedulerEntry]:
        return [self._selectable(entry) for _, entry in self._lines]

    def one(self, text: str) -> SchedulerEntry:
        matches = self._matches(text)
        if len(matches) == 1:
            return self._selectable(matches[0])
        if not matches:
            unread = "".join(f"; {problem.message}" for problem in self.problems if problem.check == "not-read")
            raise EntryGoneError(f"no crontab line has that text in its command{unread}; `runroll discover` lists them")
        listed = (
            f'\n  "{entry.ref}"  {entry.origin}: {redact(command_line(entry.command))[:200]}'
            for entry in map(self._selectable, matches[:MOST_LISTED])
        )
        raise ValueError(f"matches {len(matches)} crontab lines; use one of these:{''.join(listed)}")

    def _matches(self, text: str) -> list[SchedulerEntry]:
        lines = self._lines
        if (qualified := re.fullmatch(r"\((\S+)\) (.+)", text)) and any(e.user == qualified[1] for _, e in lines):
            text, lines = qualified[2], [line for line in lines if line[1].user == qualified[1]]
        job = text.removeprefix("runroll run ") if text.startswith("runroll run ") else ""
        named = [entry for command, entry in lines if command == text or entry.origin == text or entry.wraps == job]
        found = named or [entry for command, entry in lines if text in command]
        return [entry for entry in found if entry.enabled] or found

    def _selectable(self, entry: SchedulerEntry) -> SchedulerEntry:
        texts = list(dict.fromkeys(text for text in _texts(entry) if text.isprintable() and redact(text) == text))
        choices = (*texts, *(f"({entry.user}) {text}" for text in texts))
        text = next((text for text in choices if text and self._matches(text) == [entry]), entry.origin)
        return replace(entry, ref=f"cron:{text}", shares_log=self._logged[entry.user, entry.logged_as] > 1)


def _texts(entry: SchedulerEntry) -> Iterator[str]:
    """Ever longer parts of its command. The shortest is the likeliest to outlast an edit."""
    if entry.wraps:
        yield f"runroll run {entry.wraps}"
    command = command_line(entry.command).strip()
    words = main_words(simple_commands(command))
    if len(words) > 1 and words[0].endswith("run-parts"):
        yield words[-1]
    for count in range(1, min(len(words), 6) + 1):
        yield " ".join(words[:count]).strip()
    yield command
    yield from (word for word in command.split()[:20] if len(word) > 3)
