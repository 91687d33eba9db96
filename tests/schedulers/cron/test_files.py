import os

import pytest

from console.schedule.schedule import parse_schedule
from console.schedulers.find import EntryFinder
from console.schedulers.machine import CommandOutput
from tests.schedulers.hosts import ALICE, Host, check_names, problems_text
from tests.support import at


def test_a_line_gives_everything_that_a_rerun_needs(host):
    host.write("/etc/environment", 'LANG="C.UTF-8"\nPATH=/nowhere\n')
    host.crontab("SHELL=/bin/bash\nLOGNAME=x\n0 8 * * 1-5 cd blog && ./publish.sh >> logs/$(date +\\%F).log 2>&1\n")
    entry = host.only()
    assert (entry.name, entry.ref, entry.origin) == ("publish", "cron:./publish.sh", "/var/spool/cron/crontabs/alice:3")
    assert (entry.user, entry.cwd, entry.shell, entry.schedule) == (
        "alice",
        "/home/alice",
        "/bin/bash",
        ("0 8 * * 1-5",),
    )
    assert entry.logs == ("/home/alice/blog/logs/*.log",)
    assert dict(entry.env) == {
        "HOME": "/home/alice",
        "LANG": "C.UTF-8",
        "LOGNAME": "alice",
        "PATH": "/usr/bin:/bin",
        "SHELL": "/bin/bash",
    }


@pytest.mark.parametrize(
    ("name", "text", "mode", "debian", "cronie"),
    [
        ("sync.sh", "@daily root good\n", 0o644, "with no dot", None),
        ("sync", "@daily root good\n61 * * * * root bad\n", 0o644, "all of /etc/cron.d/sync: line 2: bad minute", None),
        ("sync", "@daily root good", 0o644, "no newline", "no newline"),
        ("sync", "@daily root good\n@daily /bin/true x\n", 0o644, "there is no user /bin/true", None),
        ("sync", "@daily root good\n", 0o664, "the mode 664", "the mode 664"),
        ("sync", "@daily root good\n", 0o755, None, "the mode 755"),
    ],
)
def test_what_cron_ignores_is_listed_with_the_reason(tmp_path, name, text, mode, debian, cronie):
    for dialect, reason in (("debian", debian), ("cronie", cronie)):
        host = Host(tmp_path / dialect, cron=dialect)
        host.write(f"/etc/cron.d/{name}", text, mode)
        entries, problems = host.discover()
        assert entries["good"].enabled is (reason is None)
        if reason:
            assert reason in problems_text(entries["good"].problems) and reason in problems_text(problems)


def test_a_hard_link_is_refused(host):
    os.link(host.write("/etc/cron.d/sync", "@daily root good\n"), host.path("/copy"))
    assert "several hard links" in problems_text(host.only().problems)


def test_backup_files_and_lines_that_defer_to_systemd_are_no_problem(host):
    for name in (".placeholder", "old.dpkg-dist", "job~", "job.disabled"):
        host.write(f"/etc/cron.d/{name}", "@daily root old\n")
    host.write(
        "/etc/crontab",
        "@daily root test -e /run/systemd/system || scrub\n"
        "@daily root test -x /usr/bin/renew -a \\! -d /run/systemd/system && renew\n"
        "@daily root [ -x /etc/a ] && if [ ! -d /run/systemd/system ]; then kick; fi\n"
        "@daily root test -x /usr/sbin/anacron || { cd / && run-parts --report /etc/cron.daily; }\n"
        "@daily root [ -d /run/systemd/system ] && needs-systemd\n",
    )
    assert all(entry.enabled for entry in host.discover()[0].values())
    host.path("/run/systemd/system").mkdir(parents=True)
    entries, problems = host.discover()
    assert ([name for name, entry in entries.items() if entry.enabled], problems) == (
        ["cron-daily", "needs-systemd"],
        [],
    )


def test_cron_tz_moves_the_schedule_only_where_it_works(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "America/Chicago")
    for dialect, slot, found in (("debian", "09:00", ["cron-tz"]), ("cronie", "00:00", [])):
        host = Host(tmp_path / dialect, cron=dialect)
        host.crontab("CRON_TZ=Asia/Tokyo\nRANDOM_DELAY=10\n0 9 * * * job\n")
        entry = host.only()
        assert parse_schedule(entry.schedule, entry.timezone).next(at("2027-02-01T12:00Z")) == at(f"2027-02-02T{slot}Z")
        assert (check_names(entry), entry.jitter) == (found, 0 if found else 600)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@daily notify%hello\n", "was that meant?"),
        ("* * * * * * * echo\n", "cron has five time fields"),
        ("@daily job\r\n", "carriage return"),
        ("PATH=$PATH:~/bin\n@daily job\n", "PATH is literally $PATH:~/bin"),
        ("0 22-2 * * * job\n", "Write 22-23,0-2"),
    ],
)
def test_lines_that_load_but_are_not_what_was_meant(host, text, expected):
    host.crontab(text)
    assert host.only().enabled and expected in problems_text(host.only().problems)


def test_one_command_on_two_lines_is_one_job(host):
    host.crontab("50 * * * * send\n20 13 * * 1 send\nTO=bob\n0 0 * * * send\n")
    entries = list(host.discover()[0].values())
    assert [entry.schedule for entry in entries] == [("50 * * * *", "20 13 * * 1"), ("0 0 * * *",)]
    assert len({entry.name for entry in entries}) == 2 and all(entry.shares_log for entry in entries)
    assert [host.resolve(entry.ref).schedule for entry in entries] == [entry.schedule for entry in entries]


def test_an_unread_crontab_is_reported_rather_than_taken_as_empty(host):
    host.uid = ALICE.uid
    host.answers["crontab"] = CommandOutput(1, err="You (alice) are not allowed to use this program (crontab)\n")
    assert "alice's crontab was not read: You (alice) are not allowed" in problems_text(host.discover()[1])
    with pytest.raises(ValueError, match="was not read"):
        host.resolve("cron:backup")
    host.answers["crontab"] = CommandOutput(1, err="no crontab for alice\n")
    assert host.discover() == ({}, [])


def test_a_spool_or_a_file_that_cannot_be_read_fails_alone(host):
    host.write("/etc/cron.d/good", "@daily root good\n")
    host.write("/etc/cron.d/huge", "#" * 2**21)
    os.mkfifo(host.path("/etc/cron.d/pipe"))
    host.path("/etc/cron.d/loop").symlink_to("loop")
    host.path("/var/spool/cron/crontabs/alice").symlink_to("alice")
    entries, problems = host.discover()
    assert list(entries) == ["good"] and [problem.check for problem in problems] == ["not-read"] * 4


def test_a_closed_spool_is_not_read(host, monkeypatch):
    def listdir(folder, real=os.listdir):
        if str(folder).endswith("crontabs"):
            raise PermissionError(13, "Permission denied")
        return real(folder)

    monkeypatch.setattr(os, "listdir", listdir)
    assert "/var/spool/cron/crontabs was not read: Permission denied" in problems_text(host.discover()[1])


def test_crontab_is_listed_again_only_after_an_edit(host):
    host.uid = ALICE.uid
    host.answers["crontab"] = CommandOutput(0, "@daily one\n@daily two\n")
    finder = EntryFinder(host.machine)
    assert [finder.resolve(f"cron:{name}", "/").user for name in ("one", "two")] == ["alice", "alice"]
    assert len(finder.discover()[0]) == len(host.discover()[0]) == 2 and len(host.calls) == 1
    host.answers["crontab"] = CommandOutput(0, "@daily three\n")
    os.utime(host.path("/var/spool/cron/crontabs"), (1, 1))
    assert host.only().name == "three"


def test_an_ambiguous_match_lists_choices_that_work(host):
    host.crontab("@daily /opt/backup db\n@daily /opt/backup files --password hunter2hunter2\n")
    host.crontab("@daily /opt/backup db\n", "bob")
    with pytest.raises(ValueError, match="matches 3 crontab lines") as caught:
        host.resolve("cron:backup")
    refs = [line.split('"')[1] for line in str(caught.value).splitlines()[1:]]
    assert refs == ["cron:(alice) /opt/backup db", "cron:/opt/backup files", "cron:(bob) /opt/backup"]
    assert [host.resolve(ref).user for ref in refs] == ["alice", "alice", "bob"]
    assert "hunter2" not in str(caught.value)


def test_a_wrapped_line_is_found_by_its_job(host):
    host.crontab("".join(f"@daily PATH=/x:$PATH /v/runroll --config /c run {job}\n" for job in ("blog", "blog2")))
    entry = host.resolve("cron:runroll run blog")
    assert (entry.name, entry.wraps, entry.calls_runroll, entry.ref) == ("blog", "blog", True, "cron:runroll run blog")
    assert dict(entry.env)["PATH"] == "/x:/usr/bin:/bin"
