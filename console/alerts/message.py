"""The news for one route, as plain text and as a webhook's JSON."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from console.alerts.flaps import flaps_line
from console.alerts.incidents import HOST, IncidentChange
from console.model.board import Board
from console.text.sanitizing import sanitize
from console.text.words import exact_time
from console.views.board import describe_finding

LONGEST_LINE = 500
SLACK_ROOM = 3800  # it splits a longer message, and with it the code block
DISCORD_ROOM = 1900  # it refuses more than 2,000 characters
TOTALS = {"new": "new", "reminder": "still open", "flapped": "came and went", "recovered": "recovered"}


class Message(NamedTuple):
    headline: str
    lines: Sequence[tuple[str, str]]  # a job's name, and the line about it

    @property
    def text(self) -> str:
        return "\n".join((self.headline, *(line for _, line in self.lines))) + "\n"


def compose_message(board: Board, news: Sequence[IncidentChange]) -> Message:
    """What is new comes first; within that, the board's order."""
    lines, totals = [], Counter[str]()
    for change in sorted(news, key=lambda each: list(TOTALS).index(each.news or "")):
        line = sanitize(_line(change, news))
        entry = (
            sanitize(change.report.job.name),
            line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 3] + "...",
        )
        if entry not in lines:
            lines.append(entry)
            totals[TOTALS[change.news or ""]] += 1
    counts = ", ".join(f"{count} {what}" for what, count in totals.items())
    return Message(sanitize(f"runroll on {board.host}: {counts}"), lines)


def _line(change: IncidentChange, news: Sequence[IncidentChange]) -> str:
    report = change.report
    if change.flaps:
        return flaps_line(change.flaps, report)
    if report.job.name == HOST:
        return f"{HOST}: {'; '.join(each.message for each in change.findings) or 'its problems are gone'}"
    if not change.findings:
        kinds = " and ".join(each.kind for each in news if each.report is report and not each.flaps)
        return f"{report.job.name}: recovered (was {kinds}); now {report.state}"
    finding, more = change.findings[0], len(change.findings) - 1
    what = f"still {change.kind}" if change.news == "reminder" else change.kind
    line = f"{report.job.name}: {what} since {exact_time(finding.at, report.job.timezone)}"
    return f"{line}{f', and {more} more' if more else ''}: {describe_finding(finding)}"


def webhook_body(message: Message) -> bytes:
    """Slack and Mattermost read `text`, Discord reads `content`, and each ignores the other's keys."""
    return msgspec.json.encode(
        {
            "text": _for_chat(message, SLACK_ROOM),
            "content": _for_chat(message, DISCORD_ROOM),
            "allowed_mentions": {"parse": []},
        }
    )


def _for_chat(message: Message, room: int) -> str:
    """A code block, the one thing in which none of the three applies markup. Jobs that don't fit are only named."""
    text = _inert(message.text)
    if _size(text) > room:
        text, rest = _inert(message.headline) + "\n", list(message.lines)
        while _size(longer := text + _inert(rest[0][1]) + "\n") <= room // 2:
            text = longer
            del rest[0]
        names = _inert(", ".join(dict.fromkeys(name for name, _ in rest)))
        text += f"and {len(rest)} more, which runroll status shows: {names}"
        text = text + "\n" if _size(text) < room else text.encode()[:room].decode(errors="ignore") + "...\n"
    return f"```\n{text}```"


def _size(text: str) -> int:
    return len(text.encode())  # never less than any service's own count


def _inert(text: str) -> str:
    """A backtick could end the block, and Slack acts on <!channel> and <url|words> even inside one."""
    return re.sub(r"(?<!\w)@", "@\u200b", text).translate(str.maketrans("`<>", "'‹›"))
