"""`cron:TEXT`: finding the line that a config means, and the text that would select each line."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from console.model.errors import EntryGoneError
from console.model.scheduler import SchedulerEntry, command_line
from console.schedulers.entries import Discovery, main_words
from console.schedulers.shell import simple_commands
from console.text.sanitizing import redact

MOST_LISTED = 10
_RUN_PREFIX = "runroll run "

_Line = tuple[str, SchedulerEntry]  # an entry, after its command as text


class CronSelector:
    """Selects among crontab lines by text, and gives each line a ref that selects it alone."""

    def __init__(self, found: Discovery) -> None:
        self._problems = found.problems
        self._lines = [(command_line(entry.command).strip(), entry) for entry in found.entries]
        self._logged_counts = Counter((entry.user, entry.logged_as) for entry in found.entries if entry.enabled)

    def discovery(self) -> Discovery:
        """Return every line with its ref, and the problems of the crontabs."""
        return Discovery([self._with_ref(entry) for _, entry in self._lines], list(self._problems))

    def select(self, text: str) -> SchedulerEntry:
        """Return the one line that the text selects. Raises EntryGoneError for none, and ValueError for several."""
        matches = self._matches(text)
        if len(matches) == 1:
            return self._with_ref(matches[0])
        if not matches:
            unread = "".join(f"; {problem.message}" for problem in self._problems if problem.check == "not-read")
            raise EntryGoneError(f"no crontab line has that text in its command{unread}; `runroll discover` lists them")
        listing = "".join(
            f'\n  "{entry.ref}"  {entry.origin}: {redact(command_line(entry.command))[:200]}'
            for entry in map(self._with_ref, matches[:MOST_LISTED])
        )
        raise ValueError(f"matches {len(matches)} crontab lines; use one of these:{listing}")

    def has_match(self, text: str) -> bool:
        """Return whether the text selects any line."""
        return bool(self._matches(text))

    def _matches(self, selector: str) -> list[SchedulerEntry]:
        """Return the lines that a selector matches, preferring exact matches to partial, then enabled lines."""
        text, lines = self._narrow_to_user(selector)
        found = _exact_matches(text, lines) or [entry for command, entry in lines if text in command]
        return [entry for entry in found if entry.enabled] or found

    def _narrow_to_user(self, selector: str) -> tuple[str, list[_Line]]:
        """Split `(USER) TEXT` into the text and that user's lines. Any other selector is all text, for every line."""
        if qualified := re.fullmatch(r"\((\S+)\) (.+)", selector):
            user, text = qualified.groups()
            if lines := [(command, entry) for command, entry in self._lines if entry.user == user]:
                return text, lines
        return selector, self._lines

    def _with_ref(self, entry: SchedulerEntry) -> SchedulerEntry:
        """Return the entry with a `ref` that selects it alone, and `shares_log` set if another line is logged alike."""
        texts = [text for text in dict.fromkeys(_candidate_texts(entry)) if text.isprintable() and redact(text) == text]
        selectors = (*texts, *(f"({entry.user}) {text}" for text in texts))
        selector = next((each for each in selectors if each and self._matches(each) == [entry]), entry.origin)
        shares_log = self._logged_counts[entry.user, entry.logged_as] > 1
        return replace(entry, ref=f"cron:{selector}", shares_log=shares_log)


def _exact_matches(text: str, lines: list[_Line]) -> list[SchedulerEntry]:
    """Return the lines of which the text is the whole command, the file and line number, or `runroll run JOB`."""
    job = text.removeprefix(_RUN_PREFIX) if text.startswith(_RUN_PREFIX) else ""
    return [entry for command, entry in lines if command == text or entry.origin == text or entry.wraps == job]


def _candidate_texts(entry: SchedulerEntry) -> Iterator[str]:
    """Yield the texts that might select the entry, best first. Short parts of its command best outlast an edit."""
    if entry.wraps:
        yield _RUN_PREFIX + entry.wraps
    command = command_line(entry.command).strip()
    words = main_words(simple_commands(command))
    if len(words) > 1 and words[0].endswith("run-parts"):
        yield words[-1]
    for count in range(1, min(len(words), 6) + 1):
        yield " ".join(words[:count]).strip()
    yield command
    yield from (word for word in command.split()[:20] if len(word) > 3)
