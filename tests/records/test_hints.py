"""Advice ends in a whole line of config. Each is pasted here, and must load."""

import json
import os
import tomllib

import pytest

from console.model.job import Source
from console.records.hints import advise_setting, expand_advice
from tests.records.samples import T0, at, jsonl, sql, status_of

A = at(0)
NOW = ("--at", at(5))
RUN = {"ts": A, "status": "ok"}
# For each job: its file, the file's text, its line of config, and its state once the advice is pasted.
CASES = {
    "word": ("q.json", '[{"id": 1, "status": "sent"}]', 'queue = "q.json"', "new"),
    "error": ("error.csv", f"ts,status\n{A},Wobbly!\n", 'ledger = "error.csv"', "failed"),
    "stars": ("stars.csv", f"ts,status\n{A},**odd**\n{at(1)},ok\n", 'ledger = "stars.csv"', "ok"),
    "number": ("number.csv", f"ts,status\n{A},007\n{A},4\n", 'ledger = "number.csv"', "failed"),
    "odd": ("odd.jsonl", jsonl([{"ts": A, "status": "a\"'`\\\x1b é" + "[x]?" * 30}]), 'ledger = "odd.jsonl"', "failed"),
    "where": ("where.jsonl", jsonl(RUN | {"job": name} for name in "xy"), 'ledger = "where.jsonl"', "ok"),
    "records": ("records.json", json.dumps({"a": [RUN], "b": [RUN]}), 'ledger = "records.json"', "ok"),
    "format": ("format.json", jsonl([RUN, RUN]), 'ledger = "format.json"', "ok"),
    "time": ("time.csv", "ts,status\n04/01/2027 08:00,ok\n", 'ledger = "time.csv"', "ok"),
    "dots": ("dots.csv", "ts,status\n04.01.2027 08:00:01,ok\n", 'ledger = "dots.csv"', "ok"),
    "clock": ("clock.csv", "ts,status\n12/31/26 8:00 PM,ok\n", 'ledger = "clock.csv"', "ok"),
    "array": ("array.jsonl", json.dumps([RUN], indent=1), 'ledger = "array.jsonl"', "ok"),
    "text": ("text.log", f"{A} ok\n", 'ledger = "text.log"', "ok"),
    "header": ("header.csv", f"{A} ok\n", 'ledger = { path = "header.csv", format = "csv" }', "ok"),
    "pairs": ("pairs.logfmt", f"{A} ok\n", 'ledger = "pairs.logfmt"', "ok"),
    "start": ("start.jsonl", jsonl([{"NAME": 5, "status": "ok"}]), 'ledger = "start.jsonl"', "unknown"),
    "epoch": ("epoch.jsonl", jsonl([{"start": 5, "status": "ok"}]), 'ledger = "epoch.jsonl"', "unknown"),
    "times": ("times.csv", f"aaa,bbb,status\n{A},{at(-900)},ok\n", 'ledger = "times.csv"', "ok"),
    "result": ("result.csv", f"ts,result\n{A},0\n", 'ledger = "result.csv"', "unknown"),
    "second": ("second.csv", f"ts,status,conclusion\n{A},done,wobbly\n", 'ledger = "second.csv"', "failed"),
    "flag": ("flag.csv", f"ts,x\n{at(-2)},true\n{at(-1)},true\n{A},false\n", 'ledger = "flag.csv"', "failed"),
    "part": ("part.csv", f"ts,x,status\n{A},part,ok\n{A},b,failed\n", 'ledger = "part.csv"', "failed"),
    "whose": ("whose.csv", f"ts,agent,status\n{A},a,ok\n{A},b,ok\n", 'ledger = "whose.csv"', "ok"),
    "kind": ("kind.csv", f"ts,kind,status\n{A},word,ok\n", 'ledger = "kind.csv"', "new"),
    "one": ("one.csv", "table,status\na,failed\nb,ok\n", 'ledger = "one.csv"', "failed"),
    "field": ("field.csv", f"ts,stat\n{A},ok\n", 'ledger = { path = "field.csv", fields = { status = "sta" } }', "ok"),
    "table": ("unused", "", 'ledger = { path = "tables.db", records = "aa" }', "ok"),
    "code": ("code.jsonl", jsonl([{"ts": A, "rc": "x", "NAME": 0}]), 'ledger = "code.jsonl"', "ok"),
    "phase": ("status.json", '[{"id": 1, "NAME": "wobbly"}]', 'queue = "status.json"', "unknown"),
    "zone": ("zone.csv", "ts,status\nMon Jan  4 08:00:00 IST 2027,ok\n", 'ledger = "zone.csv"', "unknown"),
    "beat": (
        "beat.json",
        f'{{"NAME": "{A}"}}',
        'heartbeat = { path = "beat.json", field = "t", max_age = "90m" }',
        "ok",
    ),
    "name": ("name.csv", f"ts,lane,status\n{A},a,ok\n", 'ledger = { path = "name.csv", where = { lan = "a" } }', "ok"),
    "path": (
        "path.json",
        json.dumps({"a": {"runs": [RUN]}}),
        'ledger = { path = "path.json", records = "a.run" }',
        "ok",
    ),
    "value": (
        "value.json",
        json.dumps({"n": 1, "runs": [RUN]}),
        'ledger = { path = "value.json", records = "n" }',
        "ok",
    ),
    "list": ("list.json", json.dumps([RUN]), 'ledger = { path = "list.json", records = "runs" }', "ok"),
    "beside": ("beside.json", json.dumps({"status": "failed", "runs": [RUN]}), 'ledger = "beside.json"', "ok"),
    "tables": ("unused", "", 'ledger = "tables.db"', "ok"),
}


def advised_line(job):
    evidence = next((each["evidence"] for each in job["findings"] if each["kind"] == "unknown"), job["name"])
    _, found, line = evidence.partition("with this line in place of the job's ")
    assert found, evidence
    return line.partition(": ")[2]


def test_each_hint_can_be_pasted(site):
    for name, text, _, _ in CASES.values():
        os.utime(site.write(name, text), (T0, T0))
    sql(
        site.folder / "tables.db",
        f"CREATE TABLE a (ts, status); CREATE TABLE b (ts, status); INSERT INTO a VALUES ('{A}', 'ok')",
    )
    before = status_of(site, {job: case[2] for job, case in CASES.items()}, *NOW)
    after = status_of(site, {name: advised_line(job) for name, job in before.items()}, *NOW)
    assert {name: job["state"] for name, job in after.items()} == {job: case[3] for job, case in CASES.items()}


def test_status_prints_the_line_last_and_never_guesses_success(site):
    site.write("q.json", [{"id": 1, "status": "sent"}])
    printed = site.configure('[jobs.job]\nqueue = "q.json"').run("status").stdout
    assert printed.endswith(': queue = { path = "q.json", status = { failed = ["sent"] } }\n')


def test_the_line_keeps_every_other_setting_and_source(site):
    site.write("a.json", RUN)
    site.write("b.txt", f"{A} x.y odd\n")
    written = r"""manifests = ["a.json", { path = "b.txt", format = "lines", pattern = '(?P<t>\S+) (?P<who>\S+) (?P<status>\w+)', where = { who = "x.y" }, fields = { start = "t" }, status = { ok = [true, 1.5], failed = "bad" }, timezone = "CET", time_format = "%Y-%m-%dT%H:%M:%S%z", close = { "meta.state" = "closed" } }]"""
    expected = tomllib.loads(written)
    expected["manifests"][1]["status"]["failed"] = ["bad", "odd"]
    assert tomllib.loads(advised_line(status_of(site, {"job": written}, *NOW)["job"])) == expected


@pytest.mark.parametrize("text", ["it has a, with `b = `", "with `format = 1` in the middle"])
def test_text_that_only_looks_like_advice_is_left_alone(text):
    assert expand_advice(text, Source("ledger", "a")) == text
    assert expand_advice(advise_setting("format", "csv"), Source("ledger", "a")).endswith(
        '{ path = "a", format = "csv" }'
    )
