"""Files as people and tools save them, files that are not files, and files past the limits."""

import json
import os
import random
import resource

import pytest

from console.records import files
from tests.records.samples import (
    NAMES,
    STRANGER,
    at,
    in_child,
    jsonl,
    needs_root,
    outcomes,
    public_folder,
    read_entries,
    read_runs,
    refusal,
    write,
)

A, B = at(0), at(1)
BOTH = [(0, "ok"), (1, "failed")]
RECORDS = [{"ts": A, "status": "ok"}, {"ts": B, "status": "failed"}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.csv", f"\ufeffts,status\r\n{A},ok\r\n{B},failed\r\n"),
        ("r.csv", f'sep=;\n"TS";"Status";;\n"{A}";"ok";;\n;;;\n"{B}";"failed";;'),
        ("r.tsv", f"ts\tstatus\tnote\n{A}\tok\ta, b; c\n\n{B}\tfailed\t\n"),
        ("r.csv", f"Status,,\nExported by ops,,\n\n ts , status ,note\n {A} , ok ,\n {B} , failed ,\n"),
        ("r.csv", f'ts,note,status\n{A},"one\n{B},x,ok\n""two""",ok\n{B},5" disk,failed\n'),
        ("r.csv", f"ts,status\n{A},ok\nts,status\n{B},failed\n"),
        ("r.csv", "Date,Time,Status,Détail\n2027-01-04,08:00,ok,été\n2027-01-04,08:01:00,failed,失敗\n"),
        ("r.jsonl", "\ufeff" + jsonl(RECORDS).replace("\n", "\r\n\r\n")),
        ("r.jsonl", jsonl(RECORDS).strip()),
        ("r.jsonl", "\0\0\0" + jsonl(record | {"n": float("nan"), "s": "\ud800"} for record in RECORDS)),
        ("r.json", "\ufeff" + json.dumps(RECORDS, indent="\t").replace("\n", "\r\n")),
        ("history", jsonl(RECORDS)),
        ("history", json.dumps(RECORDS)),
        ("r.log", f'\ufeffts={A} status=ok\r\n\r\nts=\'{B}\', status=failed, msg="a=b \\"c\\""\r\n'),
    ],
)
def test_each_way_of_saving_a_ledger_gives_the_same_two_runs(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert outcomes(read_runs(tmp_path / name)) == BOTH


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("r.csv", f"ts,status\n{A},ok\n".encode("utf-16"), "saved as UTF-8"),
        ("r.json", json.dumps(RECORDS).encode("utf-16"), "saved as UTF-8"),
        ("r.csv", f"ts,status\r{A},ok\r".encode(), "CR alone"),
        ("r.jsonl", jsonl(RECORDS).replace("\n", "\r").encode(), "CR alone"),
        ("r.csv", b"all went well\nso far\n", "has no header"),
        ("r.json", jsonl(RECORDS).encode(), 'format = "jsonl" }'),
        ("r.json", b"", "is empty"),
        ("r.json", b"42", "a single value"),
        ("r.json", b"[" * 100_000, "nested too deeply"),
        ("r.jsonl", b'{"a":' * 100_000 + b"\n", "nested too deeply"),
        ("r.jsonl", b'{"when": 1}\n', "no time among when"),
        ("r.jsonl", b"x\n" * 20_000, "more than 10,000 records"),
        ("r.json", b"[" + b"{}," * 4_000_001 + b"{}]", "more than 8,000,000 values"),
        ("r.json", b"[" + b"0," * 2_000_000 + b"0]", "more than 2,000,000 records"),
        ("r.json", b"[" + b"0," * 20_000 + b"0]", "more than 10,000 records"),
        ("r.jsonl.gz", b"\x1f\x8b", "is compressed"),
        ("r.db", b"hello" * 100, "not a SQLite database"),
        ("r.db", b"", "has no tables"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(tmp_path, name, data, why):
    (tmp_path / name).write_bytes(data)
    os.utime(tmp_path / name, (1, 1))
    assert why in refusal(read_runs(tmp_path / name))


@pytest.mark.parametrize("name", ["runs.jsonl", "runs.csv", "runs.log"])
def test_a_half_written_last_line_is_waited_for(tmp_path, name):
    path = write(tmp_path / name, [*RECORDS, {"ts": at(2), "status": "failed"}])
    data = path.read_bytes()
    for size in range(data.rindex(b"\n", 0, -1), len(data)):
        path.write_bytes(data[:size])
        assert outcomes(read_runs(path)) in (BOTH, [*BOTH, (2, "failed")])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.jsonl", jsonl(RECORDS).replace("\n", '\n{"ts": "20\n', 1)),
        ("r.csv", f"ts,status\n{A},ok\n2027\n{B},failed\n"),
        ("r.csv", f'ts,status\n{A},ok\n{A},"o\n{B},failed\n'),
        ("r.csv", f'ts,status\n{A},ok\n{A},"o\n{B},"failed"\n'),
    ],
)
def test_a_torn_line_is_counted_and_hides_nothing_after_it(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    reading = read_runs(tmp_path / name)
    assert [run.outcome for run in reading.items] == ["ok", "failed"]
    assert reading.report.problems[0].startswith(f"1 record can't be read: {name} line {2 + ('csv' in name)}:")


@pytest.mark.parametrize("name", [*NAMES[:-1], "runs"])
@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda path: None, "does not exist"),
        (os.mkfifo, "is a pipe, socket or device"),
        (os.mkdir, "is a folder"),
        (lambda path: path.symlink_to(path), "a loop of symbolic links"),
    ],
)
def test_what_is_not_a_regular_file_is_refused(tmp_path, name, make, why):
    make(tmp_path / name)
    assert why in refusal(read_runs(tmp_path / name))
    assert why in refusal(read_entries(tmp_path / name))


@pytest.mark.parametrize("glob", ["*.json", "*.jsonl", "*.db", "*/m.json", "*"])
def test_a_glob_with_no_match_is_empty_only_if_its_folder_exists(tmp_path, glob):
    assert outcomes(read_runs(tmp_path / glob)) == []
    assert "runs does not exist" in refusal(read_runs(tmp_path / "runs" / glob))


@needs_root
def test_no_permission_is_never_shown_as_empty():
    with public_folder() as folder:
        paths = [write(folder / name, RECORDS) for name in NAMES]
        write(folder / "runs/private/m.json", RECORDS)
        for path in paths:
            assert outcomes(read_runs(path)) == BOTH
        for path in (*paths, folder / "runs/private"):
            path.chmod(0o700)
        paths += [folder / "runs/*/m.json", folder / "runs/private/*.json"]
        for why in in_child(lambda: [refusal(read_runs(path)) for path in paths], STRANGER):
            assert "permission denied" in why


@pytest.mark.parametrize(
    ("name", "size", "why"),
    [
        ("r.jsonl", 2**40, "larger than 2,048 MB"),
        ("r.json", 2**30, "larger than 64 MB"),
        ("r.jsonl", 2**30, "a line longer than 4 MB"),
        ("r.csv", 2**30, "a line longer than 4 MB"),
        ("r.db", 2**40, "not a SQLite database"),
    ],
)
def test_huge_files_are_refused_under_a_cap_on_memory_and_time(tmp_path, name, size, why):
    with open(tmp_path / name, "wb") as file:
        file.truncate(size)

    def read():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        return refusal(read_runs(tmp_path / name))

    assert why in in_child(read)


def test_a_glob_that_matches_too_many_files_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_FILES", 3)
    for number in range(4):
        write(tmp_path / f"{number}.json", RECORDS)
    assert "more than 3 files match" in refusal(read_runs(tmp_path / "*.json"))


ODD = [None, True, -1, 0, 1e308, float("inf"), 10**30, "", " ", "\0", "é", "9" * 5000, [], [1], {}, {"a": [1]}, "1:2:3"]
KEYS = ["id", "job", "status", "started_at", "end", "ts", "scheduled", "duration", "rc", "error", "pid", "log", "items"]


@pytest.mark.parametrize("name", NAMES)
def test_odd_values_and_mangled_bytes_are_read_or_refused(tmp_path, name):
    rng = random.Random(name)
    values = [*ODD, *[A, B, "ok", "start", "blog"] * 3]
    if name.endswith(".db"):
        values = [value for value in values if not isinstance(value, list | dict) and value != 10**30] + [b"\xff"]
    for number in range(120):
        records = [{"ts": A, "job": "blog"} | {key: rng.choice(values) for key in rng.sample(KEYS, 4)} for _ in "abc"]
        path = write(tmp_path / str(number) / name, records)
        data = bytearray(path.read_bytes())
        for _ in range(number % 3):
            data[rng.randrange(len(data))] = rng.choice(b'\0\n\r",{[=\\\xff9')
        path.write_bytes(data)
        os.utime(path, (1, 1))
        for reading in (read_runs(path), read_runs(path, role="manifests"), read_entries(path)):
            assert "please report" not in str(reading.report.problems)
            assert reading.report.readable or reading.report.problems
