"""The text of alerts, and their form in a webhook."""

import json

from console.alerts.incidents import IncidentChange
from console.alerts.message import compose_message
from console.alerts.webhooks import slack_post
from console.model.board import Board, JobProfile, JobSummary
from console.model.states import State
from console.model.verdict import Finding

BOARD = Board(0, 0, "web1", "UTC")


def webhook_body(message):
    return slack_post(message).body


def failure(name, error, news="new"):
    finding = Finding(State.FAILED, True, 0, error)
    return IncidentChange(JobSummary(JobProfile(name), State.FAILED, error), State.FAILED, None, news, [finding])


def test_what_is_new_comes_first():
    recovery = IncidentChange(JobSummary(JobProfile("c"), State.OK, ""), State.MISSED, None, "recovered")
    assert compose_message(BOARD, [recovery, failure("b", "exit 2", "reminder"), failure("a", "exit 1")]).text == (
        "runroll on web1: 1 new, 1 still open, 1 recovered\n"
        "a: failed since Thu 1970-01-01 00:00:00 UTC: exit 1\n"
        "b: still failed since Thu 1970-01-01 00:00:00 UTC: exit 2\n"
        "c: recovered (was missed); now ok\n"
    )


def test_a_jobs_words_become_neither_mentions_nor_markup():
    error = "```\n@everyone <!channel> <@U1> <http://x|y> ops@example.org\x1b[2J"
    body = json.loads(webhook_body(compose_message(BOARD, [failure("a", error)])))
    assert body["allowed_mentions"] == {"parse": []}
    assert body["content"] == body["text"]
    assert body["text"] == (
        "```\nrunroll on web1: 1 new\na: failed since Thu 1970-01-01 00:00:00 UTC: "
        "''' @\u200beveryone ‹!channel› ‹@\u200bU1› ‹http://x|y› ops@example.org\ufffd[2J\n```"
    )


def test_a_long_message_fits_each_service_and_still_names_the_jobs():
    some = json.loads(webhook_body(compose_message(BOARD, [failure(f"job-{n}", "é" * 5000) for n in range(40)])))
    assert all(f"job-{n}" in some["content"] for n in range(40))
    many = json.loads(webhook_body(compose_message(BOARD, [failure(f"job-{n}", "exit 1") for n in range(2000)])))
    assert "2000 new" in many["content"]
    for body in (some, many):
        assert len(body["content"]) <= 2000
        assert len(body["text"]) <= 4000
        assert body["text"].endswith("\n```")
