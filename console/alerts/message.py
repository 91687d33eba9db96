"""The news for one route, as plain text."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from console.alerts.flaps import flaps_line
from console.alerts.incidents import HOST, IncidentChange
from console.model.board import Board
from console.model.causes import describe_blocks
from console.text.sanitizing import sanitize
from console.text.words import exact_time
from console.views.board import describe_finding

LONGEST_LINE = 500
# What the headline calls each kind of news, in the order in which a message lists them.
NEWS_LABELS = {
    "new": "new",
    "reminder": "still open",
    "flapped": "came and went",
    "recovered": "recovered",
    "paused": "still paused",
}


class AlertLine(NamedTuple):
    """One line of an alert, and the job that it is about."""

    job: str
    text: str


class JobContext(NamedTuple):
    """The lines that go beneath the last line about a job's open trouble."""

    output: Sequence[str]
    advice: Sequence[str]


class AlertMessage(NamedTuple):
    """All that is sent by one route in one round."""

    headline: str
    lines: Sequence[AlertLine]
    contexts: Mapping[AlertLine, JobContext]  # by the line that each goes beneath
    has_open_trouble: bool

    @property
    def text(self) -> str:
        """The whole message as plain text."""
        return self._text(with_output=True, with_advice=True)

    def within(self, limit: int, escape: Callable[[str], str] = str) -> str:
        """Return the escaped text in about `limit` bytes. The jobs' output goes first, then the advice, then lines."""
        for with_output, with_advice in ((True, True), (False, True), (False, False)):
            text = escape(self._text(with_output=with_output, with_advice=with_advice))
            if _byte_size(text) <= limit:
                return text
        return self._abridge(limit, escape)

    def _text(self, *, with_output: bool, with_advice: bool) -> str:
        texts = [self.headline]
        for line in self.lines:
            texts.append(line.text)
            context = self.contexts.get(line)
            if context and with_output:
                texts += [f"  | {output}" for output in context.output]
            if context and with_advice:
                texts += [f"  {advice}" for advice in context.advice]
        return "\n".join(texts) + "\n"

    def _abridge(self, limit: int, escape: Callable[[str], str]) -> str:
        """Shorten a message that is too long: half of the room is for whole lines, and the rest for jobs' names."""
        text = escape(self.headline) + "\n"
        shown = 0
        for line in self.lines:
            longer = text + escape(line.text) + "\n"
            if _byte_size(longer) > limit // 2:
                break
            text = longer
            shown += 1
        left_out = self.lines[shown:]
        names = ", ".join(dict.fromkeys(line.job for line in left_out))
        text += f"and {len(left_out)} more, which runroll status shows: {escape(names)}"
        if _byte_size(text) < limit:
            return text + "\n"
        return text.encode()[:limit].decode(errors="ignore") + "...\n"


def compose_message(
    board: Board, changes: Sequence[IncidentChange], contexts: Mapping[str, JobContext] = {}
) -> AlertMessage:
    """Write the message for some changes. What is new comes first, and otherwise their order is kept.

    Each of `contexts`, which are by the job's name, goes beneath the last line about that job's open trouble.
    """
    lines = []
    last_open_lines: dict[str, AlertLine] = {}
    totals: Counter[str] = Counter()
    for news, label in NEWS_LABELS.items():
        for change in changes:
            if change.news != news:
                continue
            text = _shorten(sanitize(_describe_change(change, changes)))
            line = AlertLine(sanitize(change.summary.job.name), text)
            if line not in lines:  # a job's recovery from several incidents is one line
                lines.append(line)
                totals[label] += 1
            if change.findings:
                last_open_lines[change.summary.job.name] = line
    counts = ", ".join(f"{count} {label}" for label, count in totals.items())
    headline = sanitize(f"runroll on {board.host}: {counts}")
    by_line = {line: contexts[name] for name, line in last_open_lines.items() if name in contexts}
    return AlertMessage(headline, lines, by_line, has_open_trouble=bool(last_open_lines))


def _shorten(text: str) -> str:
    if len(text) <= LONGEST_LINE:
        return text
    return text[: LONGEST_LINE - 3] + "..."


def _describe_change(change: IncidentChange, all_changes: Sequence[IncidentChange]) -> str:
    """Return the line about one change. A recovery names every kind of trouble that the job has recovered from."""
    summary = change.summary
    if change.flaps:
        return flaps_line(change.flaps, summary)
    if change.news == "paused" and summary.pause:
        name, pause = summary.job.name, summary.pause
        since = exact_time(pause.at, summary.job.timezone)
        return (
            f"{name}: still paused since {since}; `runroll resume {name}` ends it. {pause.actor} said: {pause.reason}"
        )
    if summary.job.name == HOST:
        problems = "; ".join(finding.message for finding in change.findings)
        return f"{HOST}: {problems or 'its problems are gone'}"
    if change.findings:
        return _describe_open_incident(change)
    kinds = " and ".join(other.kind for other in all_changes if other.summary is summary and other.news == "recovered")
    return f"{summary.job.name}: recovered (was {kinds}); now {summary.state}"


def _describe_open_incident(change: IncidentChange) -> str:
    """Return the alert line for trouble that is still open, such as "backup: failed since TIME: DETAILS"."""
    job = change.summary.job
    first, *others = change.findings
    trouble = f"{change.kind} since {exact_time(first.at, job.timezone)}"
    if change.news == "reminder":
        trouble = f"still {trouble}"
    if others:
        trouble += f", and {len(others)} more"
    text = f"{job.name}: {trouble}: {describe_finding(first)}"
    if blocks := change.summary.blocks:
        text = f"{text.removesuffix('.')}; {describe_blocks(blocks)}"
    return text


def _byte_size(text: str) -> int:
    """Return the size of text in UTF-8, which is never less than any service's own count."""
    return len(text.encode())
