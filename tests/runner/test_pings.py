"""Pings to a loopback monitor: what is sent, what is tried again, and when it is given up."""

import socket
import threading

import pytest

from console.model.job import Job, Secret
from console.runner import pings
from console.runner.pings import Pinger
from console.text.sanitizing import register_secrets
from tests.servers import CHECK
from tests.support import wait_for

RUN = "0b9d6c1e-3f7a-4d25-9a10-6e8c2f4b7d31"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(pings, "PAUSES", (0.01, 0.01))


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(pings, "START_SHARE", 0.2)
    monkeypatch.setattr(pings, "PATIENCE", 0.8)


def make_pinger(url, **settings):
    return Pinger(Job("blog", ping_url=Secret(env="WHERE"), **settings), {"WHERE": url}, RUN)


def ping_start_and_result(url, code=0):
    made = make_pinger(url)
    made.start()
    return [(note.message, note.delivered) for note in made.finish(code)]


def test_start_then_result_with_one_run_id(server):
    made = make_pinger(server.ping_url)
    made.start()
    notes = made.finish(0, "3 items")
    assert [(each.method, each.query, each.body) for each in server.seen] == [
        ("POST", {"rid": [RUN]}, b""),
        ("POST", {"rid": [RUN]}, b"3 items"),
    ]
    assert server.pings == ["start", "0"]
    assert [(note.job, note.run_id, note.message, note.delivered) for note in notes] == [
        ("blog", RUN, "start delivered", 1),
        ("blog", RUN, "success delivered", True),
    ]


@pytest.mark.parametrize(("code", "suffix"), [(9, "9"), (255, "255"), (-9, "137"), (256, "fail"), (None, "log")])
def test_each_result_has_a_suffix_that_the_server_accepts(server, code, suffix):
    assert [note.delivered for note in make_pinger(server.ping_url).finish(code)] == [1]
    assert server.pings == [suffix]


def test_a_trailing_slash_and_a_query_are_kept_apart_from_the_suffix(server):
    server.script = [(201, "Created")]
    assert ping_start_and_result(f"{server.ping_url}/?create=1#x\n") == [
        ("start delivered", 1),
        ("success delivered", True),
    ]
    assert [(each.path, each.query) for each in server.seen] == [
        (f"/ping/{CHECK}/{suffix}", {"create": ["1"], "rid": [RUN]}) for suffix in ("start", "0")
    ]


def test_start_does_not_wait_but_the_result_waits_for_it(server):
    server.gate.clear()
    made = make_pinger(server.ping_url)
    made.start()
    wait_for(lambda: server.seen)
    finishing = threading.Thread(target=made.finish, args=(0,))
    finishing.start()
    finishing.join(0.2)
    assert server.pings == ["start"]
    server.gate.set()
    finishing.join()
    assert server.pings == ["start", "0"]


@pytest.mark.parametrize(
    ("answer", "cause", "attempts"),
    [
        ((200, "OK (not found)"), 'answered 200 "OK (not found)"', 1),
        ((200, "OK (rate limited)"), 'answered 200 "OK (rate limited)"', 1),
        ((200, "<html>Sign in</html>"), "answered 200", 1),
        ((404, f"Cannot POST /ping/{CHECK}/0"), "answered 404", 1),
        ((409, "ambiguous slug"), 'answered 409 "ambiguous slug"', 1),
        ((302, "", {"Location": "/elsewhere"}), "answered 302, a redirect, which is not followed", 1),
        ((429, ""), "answered 429", 3),
        ((503, "OK"), 'answered 503 "OK"', 3),
    ],
)
def test_anything_but_a_plain_ok_is_not_delivered(server, answer, cause, attempts):
    server.always = answer
    [note] = make_pinger(server.ping_url).finish(0)
    assert (note.message, note.delivered) == (f"success not delivered: the monitor {cause}", 0)
    assert len(server.seen) == attempts


def test_a_temporary_failure_is_retried(server):
    server.script = [(502, ""), (500, "")]
    assert ping_start_and_result(server.ping_url, 2) == [("start delivered", 1), ("exit 2 delivered", 1)]
    assert server.pings == ["start", "start", "start", "2"]


@pytest.mark.parametrize("manner", ["hang", "drip"])
def test_a_server_that_never_finishes_is_given_up_on(server, short_timeouts, manner):
    server.always = manner
    start, result = ping_start_and_result(server.ping_url)
    assert start[0].startswith("start not delivered: no answer in")
    assert result[0].startswith("success not delivered: no answer in")


def test_a_ping_held_up_by_a_name_lookup_is_never_sent_late(server, short_timeouts, monkeypatch):
    answered, lookups, real = threading.Event(), [], socket.getaddrinfo

    def slow(*arguments):
        lookups.append(threading.current_thread())
        answered.wait()
        return real(*arguments)

    monkeypatch.setattr(socket, "getaddrinfo", slow)
    assert [delivered for _, delivered in ping_start_and_result(server.ping_url)] == [0, 0]
    wait_for(lambda: len(lookups) == 2)
    answered.set()
    for thread in lookups:
        thread.join()
    assert server.seen == []


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "$WHERE is not set"),
        ("just-the-uuid-of-a-check", "its URL is not a valid http or https one"),
        ("http://127.0.0.1:port/ping/abc", "its URL is not a valid http or https one"),
        ("http://[broken/ping/abc", "ValueError"),
    ],
)
def test_a_bad_url_is_a_note_that_does_not_quote_it(url, cause):
    assert ping_start_and_result(url) == [(f"start not delivered: {cause}", 0), (f"success not delivered: {cause}", 0)]


def test_the_jobs_own_variable_comes_before_ours(server, monkeypatch):
    monkeypatch.setenv("WHERE", f"{server.url}/ping/other")
    assert make_pinger(server.ping_url).finish(0)[0].delivered == 1
    Pinger(Job("blog", ping_url=Secret(env="WHERE")), {}, RUN).finish(0)
    assert server.seen[-1].path == "/ping/other/0"


def test_output_is_sent_only_when_asked_for_and_then_its_redacted_end(server, tmp_path):
    register_secrets(["s3cr3t-value-of-some-length"])
    log = tmp_path / "run.log"
    log.write_bytes(b"s3cr3t-value-of-some-length \xff\n" * 9000 + f"curl {server.ping_url}\x1b[2J\nlast\n".encode())
    make_pinger(server.ping_url).finish(1, "exit 1", str(log))
    make_pinger(server.ping_url, ping_output=True).finish(1, "exit 1", str(log))
    make_pinger(server.ping_url, ping_output=True).finish(1, "exit 1", str(tmp_path / "gone.log"))
    quiet, full, gone = (each.body for each in server.seen)
    assert quiet == b"exit 1"
    assert 9900 < len(full) <= 10_000
    assert full.decode().startswith("exit 1\n\n")
    assert full.decode().endswith("*** \ufffd\ncurl ***\ufffd[2J\nlast\n")
    assert b"length" not in full
    assert gone == b"exit 1\n\n(its output can't be read: No such file or directory)"
