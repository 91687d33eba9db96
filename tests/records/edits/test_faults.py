"""Edits among real producers, kills, full disks and other users."""

import ctypes
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import count

import pytest

from console.model.errors import RunrollError
from console.model.job import Source
from console.model.records import Phase
from console.records.edits import why_read_only
from console.records.reader import SourceReader
from tests.records.edits.direct import (
    close_manifest,
    has_abandoned_journal,
    mend_torn_files,
    set_entry_status,
    set_statuses,
)
from tests.records.samples import (
    ALL,
    OWNER,
    STRANGER,
    T0,
    at,
    in_child,
    jsonl,
    needs_root,
    public_folder,
    read_entries,
    rows,
    statuses,
    write,
)

# Longer than a page, with one word that grows and one that shrinks.
QUEUE = [{"id": f"t{n}", "status": {1: "open", 3: "processing"}.get(n, "done"), "z": "z" * 2000} for n in range(6)]
AFTER = [(f"t{n}", "pending" if n in (1, 3) else "done") for n in range(6)]
WRITES = {"write", "pwrite", "fsync", "replace", "unlink", "rename", "ftruncate", "mkdir", "execute", "commit"}


def make_queue(folder, name):
    if name != "{status}/*":
        return str(write(folder / name, QUEUE))
    for entry in QUEUE:
        write(folder / entry["status"] / entry["id"], [])
    (folder / "pending").mkdir()
    return str(folder / name)


def reset(path, state):
    mend_torn_files(str(state))
    source = Source("queue", path)
    busy = [entry for entry in read_entries(path).items if entry.phase is Phase.RUNNING]
    assert set_statuses(source, busy, "pending", f"{state}/backup") == len(busy)
    return True


def finishes_before_write(number, work):
    """Runs `work` in a process that is killed just before its nth write. True if it got to the end first."""
    writes = count()

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in WRITES and next(writes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    return in_child(lambda: sys.setprofile(watch) or work())


@pytest.mark.parametrize("name", ["q.jsonl", "q.json", "q.db", "{status}/*"])
def test_killed_at_any_write_the_queue_is_whole_and_a_second_go_finishes(tmp_path, name):
    clean = make_queue(tmp_path / "clean", name)
    reset(clean, tmp_path / "state")
    for number in count():
        path, state = make_queue(tmp_path / str(number), name), tmp_path / f"state{number}"
        if finishes_before_write(number, lambda: reset(path, state)):  # noqa: B023
            break
        for (id, status), before, after in zip(sorted(statuses(read_entries(path))), QUEUE, AFTER, strict=True):
            assert (id, status) in ((before["id"], before["status"]), after)
        reset(path, state)
        assert sorted(statuses(read_entries(path))) == AFTER
        assert not has_abandoned_journal(str(state))
        if "json" in name:
            assert (tmp_path / str(number) / name).read_bytes() == (tmp_path / "clean" / name).read_bytes()
    assert number > 10


def test_killed_at_any_write_a_manifest_is_open_or_closed(tmp_path):
    def close(source, state):
        mend_torn_files(state)
        (run,) = SourceReader().runs(source, "blog", ALL).items
        return run.outcome == "crashed" or close_manifest(source, run, T0 + 60, state + "/backup")

    before = {"status": "open", "z": "z" * 9000, "started_at": at(0)}
    after = before | {"status": "crashed", "finished_at": at(1)}
    for number in count():
        path, state = write(tmp_path / f"{number}.json", []), f"{tmp_path}/state{number}"
        path.write_text(json.dumps(before))
        source = Source("manifests", str(path))
        if finishes_before_write(number, lambda: close(source, state)):  # noqa: B023
            break
        assert json.loads(path.read_text()) in (before, after)
        assert close(source, state)
        assert json.loads(path.read_text()) == after
    assert number > 10


@pytest.mark.parametrize("written", [3, 2021, 4090])
def test_a_write_that_is_torn_is_put_back_and_later_appends_stay(tmp_path, written):
    path, state = make_queue(tmp_path, "q.jsonl"), tmp_path / "state"

    def tear():
        def pwrite(fd, data, offset, real=os.pwrite):
            if not os.path.samestat(os.fstat(fd), os.stat(path)):
                return real(fd, data, offset)
            real(fd, data[:written], offset)
            return os.kill(os.getpid(), signal.SIGKILL)

        os.pwrite = pwrite
        reset(path, state)

    in_child(tear)
    with open(path, "a") as file:
        file.write(jsonl([{"id": "late", "status": "todo"}]))
    assert has_abandoned_journal(str(state))
    assert mend_torn_files(str(state))
    assert statuses(read_entries(path)) == [*((one["id"], one["status"]) for one in QUEUE), ("late", "todo")]
    assert not mend_torn_files(str(state))
    reset(path, state)
    assert statuses(read_entries(path)) == [*AFTER, ("late", "todo")]


PRODUCER = """
import os, sys, time
path, split = sys.argv[1], int(sys.argv[2])
held = os.open(path, os.O_WRONLY | os.O_APPEND)
number = 0
while not os.path.exists(path + ".stop"):
    line = b'{"id": "new-%d", "status": "todo"}\\n' % number
    os.write(held, line[:split])
    time.sleep(0.0001)
    os.write(held, line[split:])
    number += 1
    if number == 1:
        print(flush=True)
print(number)
"""


@pytest.mark.parametrize("split", [0, 10], ids=["whole lines", "lines in two writes"])
def test_no_append_is_lost_or_altered(tmp_path, split):
    old = [{"id": f"t{n}", "status": "open" if n % 2 else "processing"} for n in range(120)]
    path = write(tmp_path / "q.jsonl", old)
    with subprocess.Popen([sys.executable, "-c", PRODUCER, path, str(split)], stdout=subprocess.PIPE) as producer:
        try:
            producer.stdout.readline()
            reset(str(path), tmp_path / "state")
        finally:
            (tmp_path / "q.jsonl.stop").touch()
        added = int(producer.stdout.read())
    reset_lines = jsonl(old).replace('"open"', '"pending"').replace('"processing"', '"pending"   ')
    assert path.read_text() == reset_lines + jsonl({"id": f"new-{n}", "status": "todo"} for n in range(added))


@pytest.mark.parametrize("name", ["q.jsonl", "q.json", "q.db"])
def test_two_resets_at_once_change_each_entry_once(tmp_path, name):
    path = write(tmp_path / name, [{"id": f"t{n}", "status": "open"} for n in range(20)])
    source, entries = Source("queue", str(path)), read_entries(path).items
    children = []
    for number in range(2):
        if (pid := os.fork()) == 0:
            changed = 100
            try:
                backup = f"{tmp_path}/state{number}/backup"
                changed = sum(set_entry_status(source, entry, "pending", backup) for entry in entries)
            finally:
                os._exit(changed)
        children.append(pid)
    assert sum(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children) == 20
    assert statuses(read_entries(path)) == [(f"t{n}", "pending") for n in range(20)]


def mount_privately(folder, flags=0):
    libc = ctypes.CDLL(None)
    new_namespace, private_recursive = 0x20000, 0x44000
    if sys.platform != "linux" or libc.unshare(new_namespace) or libc.mount(b"", b"/", None, private_recursive, None):
        return False
    return libc.mount(b"tmpfs", bytes(folder), b"tmpfs", flags, b"size=128k") == 0


def fill_disk(folder):
    with suppress(OSError), open(folder / "filler", "wb", buffering=0) as file:
        while file.write(b"x" * 4096):
            pass


def error_from(work):
    with pytest.raises(RunrollError) as caught:
        work()
    return str(caught.value)


@needs_root
@pytest.mark.parametrize("name", ["q.jsonl", "q.json", "q.db"])
@pytest.mark.parametrize("fault", ["queue's disk full", "backup's disk full", "read-only"])
def test_a_full_or_read_only_disk_changes_nothing(tmp_path, name, fault):
    small = tmp_path / "small"
    small.mkdir()

    def attempt():
        if not mount_privately(small):
            return "no namespaces"
        data, state = (tmp_path, small) if fault == "backup's disk full" else (small, tmp_path)
        path = write(data / name, QUEUE)
        if "json" in name:  # one byte short of a page, so that only a part of the room for a longer word fits
            path.write_text(path.read_text().replace("zz", "z" * (2 + (-path.stat().st_size - 1) % 4096), 1))
        before = path.read_bytes()
        fill_disk(small)
        if fault == "read-only":
            assert ctypes.CDLL(None).mount(b"", bytes(small), None, 0x21, None) == 0
        why = error_from(lambda: reset(str(path), state / "state"))
        assert path.read_bytes() == before
        assert not has_abandoned_journal(str(state / "state"))
        return why

    why = in_child(attempt)
    if why == "no namespaces":
        pytest.skip(why)
    assert "was not changed" in why
    assert "read-only file system" in why if fault == "read-only" else "no space" in why or "disk is full" in why


@needs_root
@pytest.mark.parametrize("name", ["q.jsonl", "q.json", "q.db"])
def test_root_leaves_a_private_file_to_its_owner(name):
    with public_folder() as folder:
        path = write(folder / "q" / name, QUEUE)
        os.chown(path, OWNER, OWNER)
        path.chmod(0o600)
        reset(str(path), folder / "state")
        assert (path.stat().st_uid, path.stat().st_mode & 0o777, os.listdir(path.parent)) == (OWNER, 0o600, [name])
        assert in_child(lambda: statuses(read_entries(path)), OWNER) == [list(entry) for entry in AFTER]


@needs_root
@pytest.mark.parametrize(("file_mode", "folder_mode", "where"), [(0o644, 0o777, "/q/q.json"), (0o666, 0o755, "/q")])
def test_no_permission(file_mode, folder_mode, where):
    with public_folder() as folder:
        path = write(folder / "q/q.json", QUEUE)
        path.chmod(file_mode)
        path.parent.chmod(folder_mode)
        source, entry = Source("queue", str(path)), read_entries(path).items[1]
        why = in_child(lambda: why_read_only(source, entry.location), STRANGER)
        assert why.startswith("there is no permission to write") and why.endswith(where)
        assert why in in_child(lambda: error_from(lambda: reset(str(path), folder / "state")), STRANGER)
        assert json.loads(path.read_text()) == QUEUE


def test_a_reset_waits_for_a_sqlite_writer_and_respects_what_it_wrote(tmp_path):
    path = write(tmp_path / "q.db", QUEUE)
    source, entry = Source("queue", str(path)), read_entries(path).items[1]
    script = (
        "import sqlite3, sys, time; c = sqlite3.connect(sys.argv[1]);"
        " c.execute(\"UPDATE records SET status = 'done'\");"
        " print(flush=True); time.sleep(0.3); c.commit()"
    )
    with subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert not set_entry_status(source, entry, "pending", f"{tmp_path}/state/backup")
    assert rows(path, "SELECT DISTINCT status FROM records") == [("done",)]
