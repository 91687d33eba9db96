"""A reset needs proof about whoever has the entry, and leaves a queue that its workers and its readers understand."""

import json
import os
import sys
import time
from pathlib import Path

import pytest

from tests.support import is_alive, utc, wait_for

CRASH = "kill -9 $PPID $$"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process from a later one")


def entry_status(site, name="q.json"):
    return json.loads(site.read(name))[0]["status"]


def reset_verdict(site):
    return site.json("reset", "job", "--dry-run")["verdict"]


def with_queue(site, script, word="pending"):
    site.write("q.json", [{"id": "a", "status": word}])
    site.write("claimed.json", [{"id": "a", "status": "processing"}])
    site.write("run.sh", script)
    site.configure('[jobs.job]\nqueue = "q.json"\nsafety = "guarded"\ncommand = ["sh", "run.sh"]')


@pytest.mark.parametrize(
    ("theirs", "shares"),
    [("link.json", True), ("here/q.json", True), ("q*.json", True), ("her*/l*.json", True), ("copy.json", False)],
)
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to], ids=["symbolic", "hard"])
def test_a_live_job_that_reads_the_same_file_keeps_its_entry(site, theirs, shares, link):
    for name in ("q.json", "copy.json"):
        site.write(name, [{"id": "a", "status": "processing"}])
    link(site.folder / "link.json", site.folder / "q.json")
    (site.folder / "here").symlink_to(".")
    site.write("job.lock", "")
    site.write("other.sh", "touch started; sleep 60")
    job = '[jobs.job]\nqueue = "q.json"\nlock = "job.lock"\ncommand = "true"\nsafety = "guarded"'
    site.configure(f'{job}\n[jobs.other]\nqueue = "{theirs}"\ncommand = "sh other.sh"\nsafety = "guarded"')
    site.spawn(["sh", "other.sh"])
    wait_for((site.folder / "started").exists)
    site.run("run", "job")
    assert entry_status(site) == ("processing" if shares else "pending")


def test_a_crash_is_no_proof_about_an_entry_that_a_later_process_may_have_claimed(site):
    by_hand = f'cp claimed.json q.json; exec {sys.executable} -c \'import time; open("started", "w"); time.sleep(60)\''
    with_queue(site, f'[ -n "$1" ] && {{ {by_hand}; }}\n[ -e once ] || {{ touch once; {CRASH}; }}')
    site.run("run", "job")
    worker = site.spawn(["sh", "run.sh", "by-hand"])
    wait_for((site.folder / "started").exists)
    assert reset_verdict(site) == "needs_force"
    for _ in range(2):  # the first closes the crashed run
        site.run("run", "job")
        assert entry_status(site) == "processing"
    worker.kill()
    worker.wait()
    assert reset_verdict(site) == "ready"


def test_neither_a_viewer_nor_an_older_process_puts_a_crash_in_doubt(site):
    with_queue(site, f"cp claimed.json q.json; {CRASH}")
    site.spawn([sys.executable, "-c", "import time; open('started', 'w'); time.sleep(60)"])
    wait_for((site.folder / "started").exists)
    site.run("run", "job")
    site.spawn(["tail", "-f", "run.sh"])
    os.utime(site.folder / "q.json")
    assert reset_verdict(site) == "ready"


@pytest.mark.parametrize(("word", "after"), [("new", "new"), ("QUEUED", "QUEUED"), ("unsent", "processing")])
def test_run_requeues_with_the_word_that_it_saw_or_not_at_all(site, word, after):
    with_queue(site, "[ -e once ] || { touch once; cp claimed.json q.json; exit 1; }", word)
    site.run("run", "job")
    site.run("run", "job")
    assert entry_status(site) == after


def with_escaping_child(site, ending):
    child = "env -i setsid sh -c 'echo $$ >> pids; exec sleep 20' >/dev/null 2>&1 &"
    site.write("run.sh", f"{child}\nsleep 1.5; {ending}")
    site.configure('[jobs.job]\nsafety = "idempotent"\ncommand = ["sh", "run.sh"]')
    site.run("run", "job")
    return int(site.read("pids"))


@linux_only
def test_a_child_with_no_mark_of_its_run_is_found_after_the_wrapper_is_killed(site):
    pid = with_escaping_child(site, CRASH)
    site.run("run", "job")
    assert site.read("pids").split() == [str(pid)]
    site.run("stop", "job", "--yes", "--force", "--reason", "test")
    assert not is_alive(pid)


@linux_only
def test_a_daemon_that_a_success_leaves_holds_nothing_up(site):
    pid = with_escaping_child(site, "true")
    site.write("run.sh", "touch again")
    site.run("run", "job")
    os.kill(pid, 9)
    assert (site.folder / "again").exists()


def with_lines(site, text):
    site.write("q.jsonl", text)
    site.write("job.lock", "")
    site.configure('[jobs.job]\nqueue = "q.jsonl"\nlock = "job.lock"')


NEW, CLAIMED = '{"id":1,"status":"new"}\n', '{"id":1,"status":"processing"}\n'


@pytest.mark.parametrize("claimed", [CLAIMED, CLAIMED.strip()])
def test_a_log_of_changes_is_still_one_after_a_reset(site, claimed):
    with_lines(site, NEW + claimed)
    assert site.run("reset", "job", "--yes").returncode == 0
    assert [json.loads(line)["status"] for line in site.read("q.jsonl").splitlines()] == ["new", "processing", "new"]
    assert site.open_kinds() == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLAIMED + '{"id":1,"status":"do', "needs_force"),
        (CLAIMED + '{"id":1,"sta\n{"id":2,"status":"new"}\n', "needs_force"),
        (NEW + '{"id":1,"sta\n' + CLAIMED, "ready"),
    ],
)
def test_a_bad_line_after_an_entry_may_say_that_it_is_done(site, text, expected):
    with_lines(site, text)
    assert reset_verdict(site) == expected


@pytest.mark.parametrize(
    ("last", "age", "kinds"), [("{} backup fai", 600, ["unknown"]), ("{} backup fai", 0, []), ("{} tidied up", 600, [])]
)
def test_a_line_that_stops_short_of_its_pattern_is_unknown_once_it_is_still(site, last, age, kinds):
    now = time.time()
    site.write("d.log", f"{utc(now - 1200)} backup ok\n{last.format(utc(now - 600))}")
    os.utime(site.folder / "d.log", (now - age, now - age))
    site.configure("[jobs.job]\nledger = { path = 'd.log', pattern = '^(?P<at>\\S+) backup (?P<status>ok|failed)$' }")
    assert site.open_kinds() == kinds


@pytest.mark.parametrize("ending", ["exit 1", "kill -9 $PPID"])
def test_a_run_is_not_blamed_for_a_claim_if_its_queue_was_unreadable_when_it_began(site, ending):
    site.write("whole.json", [{"id": "a", "status": "processing"}, {"id": "b", "status": "pending"}])
    site.write("q.json", site.read("whole.json")[:30])
    command = f"test -e once && exit; touch once; cp whole.json q.json; {ending}"
    site.configure(f'[jobs.job]\nqueue = "q.json"\nsafety = "guarded"\ncommand = "{command}"')
    assert [site.run("run", "job").returncode == 0 for _ in range(2)] == [False, True]
    assert entry_status(site) == "processing"


def test_a_crash_is_not_blamed_for_an_earlier_claim_because_another_queue_is_missing(site):
    site.write("q.json", [{"id": "a", "status": "processing"}, {"id": "b", "status": "pending"}])
    command = "test -e once && exit; touch once; echo [] > later.json; kill -9 $PPID"
    site.configure(f'[jobs.job]\nqueue = ["q.json", "later.json"]\nsafety = "guarded"\ncommand = "{command}"')
    assert [site.run("run", "job").returncode == 0 for _ in range(2)] == [False, True]
    assert entry_status(site) == "processing"
