"""Against the real anacron, run-parts and BusyBox crond, and the real cron in other distributions' layouts."""

import json
import os
import time

import pytest

from console.schedule.schedule import parse_schedule
from console.schedulers.cron.busybox import parse_busybox_crontab
from tests.schedulers.sandbox import RUNROLL, Sandbox, packages
from tests.support import wait_for

FAILS = "#!/bin/sh\nexit 3\n"
SUCCEEDS = "#!/bin/sh\ntrue\n"
NAMES = ("plain", "a-b_C9", "dump.sh", "x.y.z", ".hidden", "old.dpkg-old", "two words", "a+b", "end~", "not-executable")


def become_alpine(sandbox):
    """Make crond and run-parts BusyBox's, with the crontabs in /etc/crontabs, and take Debian's cron away."""
    sandbox.shell(f"""
        mkdir /run/usr /etc/crontabs /run/usr/upper /run/usr/work
        mount -t overlay overlay -o lowerdir=/usr/sbin,upperdir=/run/usr/upper,workdir=/run/usr/work /usr/sbin
        rm /usr/sbin/cron /usr/sbin/anacron /etc/debian_version; rm -f /etc/anacrontab
        rm -r /etc/cron.d /var/spool/cron/crontabs
        ln -s /etc/crontabs /var/spool/cron/crontabs
        cp {packages()}/usr/bin/busybox /usr/sbin; ln -s busybox /usr/sbin/crond
        mkdir /run/usr/bin; ln -s /usr/sbin/busybox /run/usr/bin/run-parts
        mount -t overlay overlay -o lowerdir=/run/usr/bin:/usr/bin /usr/bin
        mkdir -p /home/root
    """)


def states(sandbox, **options):
    return {job["name"]: job["state"] for job in sandbox.json("status", **options)["jobs"]}


def faults(sandbox):
    return [each for each in sandbox.json("doctor")["problems"] if each["severity"] == "fault"]


@pytest.mark.parametrize("log", ["journal", "syslog"])
def test_anacrons_jobs_and_their_scripts_show_their_results(sandbox, log):
    getattr(sandbox, f"start_{log}")()
    sandbox.shell(f"cp {packages()}/etc/anacrontab {packages()}/etc/crontab /etc; mkdir /var/spool/anacron")
    sandbox.shell("printf '3 0 report exit 4\\n1 99 slow sleep 999\\n' >> /etc/anacrontab")
    sandbox.shell(f"mkdir /etc/cron.daily; cp {packages()}/etc/cron.daily/0anacron /etc/cron.daily")
    scripts = {"daily/backup": FAILS, "daily/dump.sh": SUCCEEDS, "weekly/tidy": SUCCEEDS}
    for name, text in (scripts | {"monthly/first": FAILS, "monthly/second": SUCCEEDS}).items():
        sandbox.write(f"/etc/cron.{name}", text, 0o755)
    sandbox.start("echo $$ > /run/anacron.pid; exec anacron -d -n")

    expected = {"cron-daily": "failed", "backup": "failed", "cron-weekly": "ok", "tidy": "ok"}
    expected |= {"cron-monthly": "failed", "first": "unknown", "second": "unknown", "report": "failed"}
    wait_for(lambda: states(sandbox).get("slow") == "running")
    assert expected.items() <= states(sandbox).items()
    assert [run["exit_code"] for run in sandbox.json("show", "report")["runs"]] == [4]
    (backup,) = (job for job in sandbox.json("discover")["jobs"] if job["name"] == "backup")
    assert (backup["kind"], backup["scheduler"]) == ("anacron", "anacron:/etc/cron.daily/backup")
    assert "run-parts skips /etc/cron.daily/dump.sh: its name has a dot" in json.dumps(faults(sandbox))

    as_alice = sandbox.json("show", "tidy", user="alice")  # she can read neither the log nor the stamp's text
    assert [run["outcome"] for run in as_alice["runs"]] == (["ran"] if log == "journal" else ["ok"])
    sandbox.shell("kill -9 $(cat /run/anacron.pid)")
    wait_for(lambda: states(sandbox)["slow"] == "failed")


def test_a_failing_script_in_a_folder_that_cron_runs(sandbox):
    sandbox.start_journal()
    sandbox.write("/etc/crontab", "* * * * * root cd / && run-parts --report /etc/cron.hourly\n")
    sandbox.write("/etc/cron.hourly/sync", "#!/bin/sh\ntouch /srv/synced; test -e /srv/mended\n", 0o755)
    sandbox.start_cron("-L", "15")
    wait_for(lambda: states(sandbox) == {"cron-hourly": "failed", "sync": "failed"})
    sandbox.shell("mkdir -p /home/root; touch /srv/mended; rm /srv/synced")
    rerun = (RUNROLL, "rerun", "sync", "--yes", "--force", "--reason", "mended", "--wait")
    wait_for(lambda: sandbox.run(*rerun).returncode == 0)  # its plan is refused if the minute turns meanwhile
    assert sandbox.path("/srv/synced").exists()


@pytest.mark.parametrize("program", ["debian", "busybox"])
def test_run_parts_runs_just_the_scripts_that_we_say_it_does(sandbox, program):
    if program == "busybox":
        become_alpine(sandbox)
    sandbox.write("/var/spool/cron/crontabs/root", "0 2 * * * run-parts /etc/periodic/daily\n", 0o600)
    for name in NAMES:
        sandbox.write(f"/etc/periodic/daily/'{name}'", SUCCEEDS, 0o644 if name == "not-executable" else 0o755)
    found = sandbox.json("discover")
    scripts = [job for job in found["jobs"] if job["origin"].startswith("/etc/periodic")]
    theirs = sandbox.shell("run-parts --test /etc/periodic/daily").splitlines()
    assert sorted(job["origin"] for job in scripts if job["enabled"]) == sorted(theirs)

    assert "not-executable: it is not executable" in json.dumps(found["problems"])
    sandbox.shell("\n".join(problem["fix"] for problem in found["problems"]))
    assert sandbox.json("discover")["problems"] == []


def awkward_times():
    """Return time fields, around today's date, that BusyBox's crond may read otherwise than other crons do."""
    today = time.gmtime()
    day, weekday = today.tm_mday, (today.tm_wday + 1) % 7
    days = [
        "*",
        "*/2",
        "*/3",
        "1-31",
        "1-31/2",
        day,
        day + 1,
        f"{day + 2}-{day}",
        f"{day + 2}-{day - 1}",
        36,
        f"{day}x",
    ]
    weekdays = ["*", "*/2", weekday, (weekday + 1) % 7, 7, "6-7", "fri-mon", "sat-sun", "x"]
    rows = [f"* * {day} * {weekday}" for day in days for weekday in weekdays]
    return rows + [
        f"{minute} * * {month} *" for minute in ("*/90", "59-58", "60", "0/1", "*,x") for month in ("dec-nov", "2")
    ]


@pytest.fixture(scope="module")
def alpine():
    """Give a host on which BusyBox's crond has fired once. Its clock can't be faked, so this takes up to a minute."""
    sandbox = Sandbox()
    try:
        become_alpine(sandbox)
        rows = ["PATH=/srv:/usr/bin", "MODE=live", "* * * * * env > /srv/env; date +%Y > /srv/year # a comment"]
        rows += [f"* * * * * true {'x' * 300}", "* * * * * false caf\u00e9\tx"]
        sandbox.write("/etc/crontabs/root", "\n".join(rows))
        awkward = "".join(f"{times} touch '{times.replace('/', '|')}'\n" for times in awkward_times())
        sandbox.write("/etc/crontabs/alice", f"{awkward}* * * * * sleep 2; touch /dev/shm/settled\n")
        sandbox.start("exec busybox syslogd -n -O /var/log/messages")
        wait_for(sandbox.path("/var/log/messages").exists)
        sandbox.start("exec /usr/sbin/crond -f -c /etc/crontabs")
        wait_for(sandbox.path("/dev/shm/settled").exists, seconds=120)
        sandbox.shell("mv /etc/crontabs/alice /srv/alice")
        yield sandbox
    finally:
        sandbox.close()


def test_busyboxs_crond_fires_just_when_we_say_it_does(alpine):
    minute = (alpine.path("/dev/shm/settled").stat().st_mtime - 2) // 60 * 60
    lines, _ = parse_busybox_crontab(alpine.path("/srv/alice").read_text(), ())
    firing = (line for line in lines[:-1] if line.times.expression)
    expected = {
        line.written_times
        for line in firing
        if parse_schedule((line.times.expression,), "UTC").latest(minute) == minute
    }
    assert {name.replace("|", "/") for name in os.listdir(alpine.path("/home/alice"))} == expected
    assert 30 < len(expected) < 100


def test_busyboxs_crond_is_read_with_its_log(alpine):
    wait_for(lambda: sorted(states(alpine).values()) == ["ran"] * 3)
    given = alpine.path("/srv/env").read_text()
    ignored = json.dumps([fault for fault in faults(alpine) if fault["check"] == "ignored"])
    assert "MODE" not in given and "line 2: the only settings that it reads are MAILTO=, SHELL=" in ignored
    assert ("PATH=/srv:/usr/bin\n" in given) == ("line 1:" not in ignored)  # that depends on its version
    assert alpine.path("/srv/year").read_text().strip().isdecimal()


def test_a_running_scheduler_that_cannot_be_read_is_a_problem(sandbox):
    sandbox.hide_packaged_units()
    sandbox.shell("cp /usr/bin/sleep /srv/fcron")
    sandbox.start("exec /srv/fcron 999")
    wait_for(lambda: "fcron" in json.dumps(sandbox.json("status")["problems"]))
    done = sandbox.run(RUNROLL, "status")
    assert done.returncode == 1 and "No scheduled jobs" not in done.stdout


def test_a_miss_before_the_last_boot_is_found_in_red_hats_log(sandbox):
    now = time.time()
    slot = now // 3600 * 3600 - 3 * 3600
    starts = [time.strftime("%b %e %H:%M:01", time.gmtime(slot - days * 86400)) for days in (3, 2, 1)]
    sandbox.write("/var/log/cron", "".join(f"{stamp} web CROND[9]: (root) CMD (true backup)\n" for stamp in starts))
    sandbox.write("/etc/cron.d/backup", f"0 {time.gmtime(slot).tm_hour} * * * root true backup\n")
    sandbox.shell("touch -d '9 days ago' /etc/cron.d/backup")
    sandbox.start_journal()
    sandbox.shell("logger -t crond -p cron.info '(CRON) STARTUP (1.5.7)'; journalctl --sync")
    job = sandbox.json("show", "true-backup")
    assert (job["state"], len(job["runs"]), job["sources"][-1]["path"]) == ("missed", 3, "journal and /var/log/cron")


def test_a_rerun_holds_the_flock_of_the_line_that_wraps_it(sandbox):
    sandbox.write("/etc/cron.d/job", f"0 0 1 1 * root flock -n /srv/shared {RUNROLL} --config /srv/c.toml run job\n")
    job = 'scheduler = "cron:runroll run job"\ncwd = "/"\ncommand = "flock -n /srv/shared true || touch /srv/held"'
    sandbox.write("/srv/c.toml", f'state_dir = "/srv/state"\n[jobs.job]\n{job}\n')
    rerun = (RUNROLL, "--config", "/srv/c.toml", "rerun", "job", "--yes", "--force", "--reason", "a test", "--wait")
    refused = sandbox.run("flock", "/srv/shared", *rerun)
    assert refused.returncode == 1 and "is held" in refused.stderr and not sandbox.path("/srv/held").exists()
    assert sandbox.run(*rerun).returncode == 0 and sandbox.path("/srv/held").exists()
