"""A message in the form that each kind of webhook takes."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from console.alerts.message import AlertMessage

# Limits on the text, in bytes.
SLACK_LIMIT = 3800  # it splits a longer message, and with it the code block
DISCORD_LIMIT = 1900  # it refuses more than 2,000 characters
TEAMS_LIMIT = 3800  # it refuses a card of more than about 28 KB, and each line has its own JSON around it
NTFY_LIMIT = 3800  # it turns more than 4,096 bytes into an attachment

TEAMS_HOSTS = (".logic.azure.com", ".logic.azure.us", ".powerplatform.com", ".webhook.office.com")
JSON_HEADERS = {"Content-Type": "application/json"}


class WebhookPost(NamedTuple):
    """What is posted to a webhook."""

    headers: dict[str, str]
    body: bytes


def slack_post(message: AlertMessage) -> WebhookPost:
    """Encode a message for a chat. Slack and Mattermost read `text`, Discord `content`; each ignores the rest."""
    body = {
        "text": _as_code_block(message, SLACK_LIMIT),
        "content": _as_code_block(message, DISCORD_LIMIT),
        "allowed_mentions": {"parse": []},
    }
    return WebhookPost(JSON_HEADERS, msgspec.json.encode(body))


def _as_code_block(message: AlertMessage, limit: int) -> str:
    """Return a message as a code block, in which Slack, Mattermost and Discord apply no markup."""
    return f"```\n{message.within(limit, _disarm_markup)}```"


def _disarm_markup(text: str) -> str:
    """Replace what acts even in a code block: a backtick, a mention, and Slack's <!channel> and <url|words>."""
    without_mentions = re.sub(r"(?<!\w)@", "@\u200b", text)
    return without_mentions.translate(str.maketrans("`<>", "'‹›"))


def teams_post(message: AlertMessage) -> WebhookPost:
    """Encode a message as an Adaptive Card. A Teams workflow accepts any JSON, but posts only a card."""
    headline, *lines = message.within(TEAMS_LIMIT).splitlines()
    card = {
        "type": "AdaptiveCard",
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": [_card_line(headline, weight="Bolder"), *map(_card_line, lines)],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return WebhookPost(JSON_HEADERS, msgspec.json.encode({"type": "message", "attachments": [attachment]}))


def _card_line(text: str, **style: str) -> dict[str, object]:
    """Return one line of a card. It is a TextRun, since a TextBlock would read a job's words as Markdown."""
    return {"type": "RichTextBlock", "spacing": "None", "inlines": [{"type": "TextRun", "text": text, **style}]}


def ntfy_post(message: AlertMessage) -> WebhookPost:
    """Encode a message for an ntfy topic, which shows a body as it is. Open trouble has a high priority."""
    headline, _, text = message.within(NTFY_LIMIT).partition("\n")
    headers = {
        "Content-Type": "text/plain; charset=utf-8",
        "Title": headline.encode("ascii", "replace").decode(),
        "Priority": "high" if message.has_open_trouble else "default",
    }
    return WebhookPost(headers, text.encode())


FORMATS: dict[str, Callable[[AlertMessage], WebhookPost]] = {
    "slack": slack_post,
    "teams": teams_post,
    "ntfy": ntfy_post,
}


def format_for(url: str) -> str:
    """Return the name of the format that a URL's host is known to take, or "slack" for any other host."""
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:  # sending will say that it is no URL
        return "slack"
    if host.endswith(TEAMS_HOSTS):
        return "teams"
    return "ntfy" if host.startswith("ntfy.") else "slack"
