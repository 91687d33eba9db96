"""The news for one route, as plain text and as a webhook's JSON."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from console.alerts.flaps import flaps_line
from console.alerts.incidents import HOST, IncidentChange
from console.model.board import Board
from console.model.causes import describe_blocks
from console.text.sanitizing import sanitize
from console.text.words import exact_time
from console.views.board import describe_finding

LONGEST_LINE = 500
SLACK_LIMIT = 3800  # it splits a longer message, and with it the code block
DISCORD_LIMIT = 1900  # it refuses more than 2,000 characters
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


class AlertMessage(NamedTuple):
    """All that is sent by one route in one round."""

    headline: str
    lines: Sequence[AlertLine]

    @property
    def text(self) -> str:
        """The message as plain text."""
        return "\n".join([self.headline, *(line.text for line in self.lines)]) + "\n"


def compose_message(board: Board, changes: Sequence[IncidentChange]) -> AlertMessage:
    """Write the message for some changes. What is new comes first, and otherwise their order is kept."""
    lines = []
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
    counts = ", ".join(f"{count} {label}" for label, count in totals.items())
    return AlertMessage(sanitize(f"runroll on {board.host}: {counts}"), lines)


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


def webhook_body(message: AlertMessage) -> bytes:
    """Encode a message for a webhook. Slack and Mattermost read `text`, Discord `content`; each ignores the rest."""
    body = {
        "text": _as_code_block(message, SLACK_LIMIT),
        "content": _as_code_block(message, DISCORD_LIMIT),
        "allowed_mentions": {"parse": []},
    }
    return msgspec.json.encode(body)


def _as_code_block(message: AlertMessage, limit: int) -> str:
    """Return a message as a code block, with its text shortened to about `limit` bytes.

    Slack, Mattermost and Discord apply no markup inside a code block.
    """
    text = _disarm_markup(message.text)
    if _byte_size(text) > limit:
        text = _abridge(message, limit)
    return f"```\n{text}```"


def _abridge(message: AlertMessage, limit: int) -> str:
    """Shorten a message that is over the limit: half of the room is for whole lines, and the rest for jobs' names."""
    text = _disarm_markup(message.headline) + "\n"
    shown = 0
    for line in message.lines:
        longer = text + _disarm_markup(line.text) + "\n"
        if _byte_size(longer) > limit // 2:
            break
        text = longer
        shown += 1
    left_out = message.lines[shown:]
    names = ", ".join(dict.fromkeys(line.job for line in left_out))
    text += f"and {len(left_out)} more, which runroll status shows: {_disarm_markup(names)}"
    if _byte_size(text) < limit:
        return text + "\n"
    return text.encode()[:limit].decode(errors="ignore") + "...\n"


def _byte_size(text: str) -> int:
    """Return the size of text in UTF-8, which is never less than any service's own count."""
    return len(text.encode())


def _disarm_markup(text: str) -> str:
    """Replace what acts even in a code block: a backtick, a mention, and Slack's <!channel> and <url|words>."""
    without_mentions = re.sub(r"(?<!\w)@", "@\u200b", text)
    return without_mentions.translate(str.maketrans("`<>", "'‹›"))
