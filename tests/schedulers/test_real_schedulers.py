"""Against the programs themselves, each in private namespaces."""

import json
import os
import random
import shlex
import sys

import pytest

from console.schedule.schedule import parse_schedule
from console.schedulers.cron.dialect import DEBIAN
from console.schedulers.cron.syntax import parse_crontab
from tests.schedulers.sandbox import RUNROLL
from tests.support import at, wait_for

AWKWARD = "/home/alice/50% 'off' $x"
UNITS = "/home/alice/.config/systemd/user"


def configure(sandbox, jobs):
    sandbox.shell(f"mkdir -p {shlex.quote(AWKWARD)}; cat > {shlex.quote(AWKWARD)}/c.toml", "alice", jobs)
    return "--config", f"{AWKWARD}/c.toml"


def outcomes(sandbox, job, *config):
    return [run["outcome"] for run in sandbox.json(*config, "show", job)["runs"]]


@pytest.mark.parametrize(("log", "options"), [("syslog", ()), ("journal", ("-L", "15"))])
def test_cron_fires_a_generated_line_and_its_log_shows_the_other_jobs(sandbox, log, options):
    getattr(sandbox, f"start_{log}")()
    config = configure(sandbox, '[jobs.blog]\nschedule = "* * * * *"\ncommand = "id -un >> ~/posts"\n')
    generated = sandbox.run(RUNROLL, *config, "generate", "blog", "--for", "cron", user="alice").stdout
    others = "* * * * * true café\t'c\\\\d' 5\\%%input\n* * * * * false\n"
    sandbox.shell("crontab -u alice -", stdin=generated + others)
    sandbox.write("/etc/cron.d/sync.sh", "* * * * * root touch /srv/ignored\n")
    sandbox.start_cron(*options)

    wait_for(lambda: sandbox.path("/home/alice/posts").exists())
    wait_for(lambda: outcomes(sandbox, "blog", *config)[-1:] == ["ok"])
    assert sandbox.path("/home/alice/posts").read_text() == "alice\n"
    board = sandbox.json("status")
    states = {job["name"]: job["state"] for job in board["jobs"]}
    assert (states["true-caf"], states["false"]) == (("ok", "failed") if options else ("ran", "ran"))
    assert "sync.sh" in json.dumps(board) and not sandbox.path("/srv/ignored").exists()


FOLLOW = """
import subprocess, time
from console.model.records import TimeWindow
from console.schedulers.find import EntryFinder
from console.schedulers.history import HistoryCache

def log(command):
    subprocess.run(["logger", "-t", "CRON", "-p", "cron.info", f"(root) CMD ({command})"])
    subprocess.run(["journalctl", "--sync"])

def count(entry):
    cache.begin()
    return len(cache.history(entry, TimeWindow(now - 86400)).reading.items)

(entry,) = (each for each in EntryFinder().discover()[0] if each.kind == "cron")
log(entry.logged_as)
for days in (3, 0):
    now = time.time() + days * 86400
    cache = HistoryCache([entry], clock=lambda: now)
    print(count(entry))
log("another")
log(entry.logged_as)
now += 61
print(count(entry))
"""


def test_the_journal_is_searched_for_old_starts_and_followed_for_new_ones(sandbox):
    sandbox.start_journal()
    sandbox.write("/etc/cron.d/job", "@daily root job [a] (b|c)+ $X *.é # d\n")
    done = sandbox.run(sys.executable, "-c", FOLLOW)
    assert done.stdout.split() == ["1", "1", "2"], done.stderr


def test_debians_cron_refuses_just_what_we_say_it_does(sandbox):
    rng = random.Random(6)
    terms = ["*", "*/5", "*/0", "0", "7", "8", "12", "31", "60", "1-5", "5-1", "1-5/2", "1/2", "1,2", "1,", "-1", "1-"]
    terms += ["mon", "JAN", "sat-sun", "monday", "1#1", "0~3", "~", "L", "?", "*5", "1.5", "*/x", "*/", "1-2-3", "01"]
    settings = ["A=b", "A = 'b c'", "A=", 'A=""', 'A="b', "A B=c", "'A B'=c", "export A=b", "@daily x", "@Daily x", "x"]
    rows = [" ".join(rng.choice(terms) if rng.random() < 0.3 else "*" for _ in range(5)) + " x" for _ in range(400)]
    script = 'while IFS= read -r row; do echo "$row" | crontab -n - >/dev/null 2>&1 && echo 1 || echo 0; done'
    verdicts = sandbox.shell(script, stdin="".join(f"{row}\n" for row in rows + settings)).split()
    theirs = dict(zip(rows + settings, verdicts, strict=True))
    assert {row: "0" if parse_crontab(f"{row}\n", DEBIAN, user_column=False)[1] else "1" for row in theirs} == theirs


def test_debians_cron_fires_just_when_we_say_it_does(sandbox):
    days = ["*", "*/2", "*,5", "5,*", "1-31/2", "4", "9-2", "9-2,*/2", "4~9", "5#,4", "4-4/2"]
    weekdays = ["*", "*/2", "1", "2", "1#2", "mon-sun", "fri-mon", "sun-mon", "6-7"]
    rows = [f"0 0 {day} * {weekday}" for day in days for weekday in weekdays]
    rows += [f"{minute} 0 * * *" for minute in ("*/90", "*5", "0~30", "59-0", "5.0")]
    text = "".join(f"{row} root touch /srv/{number}\n" for number, row in enumerate(rows))
    monday = at("2027-01-04T00:00Z")
    lines = enumerate(parse_crontab(text, DEBIAN, user_column=True)[0])
    slots = {
        str(n): parse_schedule((line.times.expression,), "UTC").latest(monday)
        for n, line in lines
        if line.times.expression
    }
    sandbox.write("/etc/cron.d/all", f"{text}0 0 * * * root sleep 0.5; touch /run/settled\n")
    sandbox.start_cron(minute="2027-01-03 23:59")
    expected = {number for number, slot in slots.items() if slot == monday}
    wait_for(lambda: sandbox.path("/run/settled").exists() and expected <= set(os.listdir(sandbox.path("/srv"))))
    assert set(os.listdir(sandbox.path("/srv"))) == expected and 30 < len(expected) < 80


def test_generated_units_pass_systemds_own_check(sandbox):
    schedules = ['"*/25 6 10 2-4 5"', '["every 90m after end", "@reboot"]', '"oncalendar:*-*~01 06:00"']
    jobs = (
        f'[jobs."a+{n}@b"]\nschedule = {each}\ncommand = "true"\ntimezone = "Asia/Tokyo"\n'
        for n, each in enumerate(schedules)
    )
    config = configure(sandbox, "".join(jobs))
    for number in range(len(schedules)):
        done = sandbox.run(RUNROLL, *config, "generate", f"a+{number}@b", "--for", "systemd", "--system")
        for part in done.stdout.removeprefix("# ").split("\n# "):
            sandbox.write(*part.split("\n", 1))
    boot = sandbox.run(RUNROLL, *config, "generate", "a+0@b", "--for", "systemd", "--part", "boot").stdout
    sandbox.write("/etc/systemd/system/runroll-catchup.service", boot)
    assert len(list(sandbox.path("/etc/systemd/system").iterdir())) == 7
    done = sandbox.run("sh", "-c", "systemd-analyze verify --man=no /etc/systemd/system/*")
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_systemd_fires_a_generated_timer(sandbox):
    config = configure(sandbox, '[jobs.blog]\nschedule = "every 1h"\ncommand = "id -un >> ~/posts"\n')
    for part in ("timer", "service"):
        done = sandbox.run(RUNROLL, *config, "generate", "blog", "--for", "systemd", "--part", part, user="alice")
        sandbox.write(f"{UNITS}/runroll-blog.{part}", done.stdout)
    sandbox.start_user_manager()
    sandbox.shell("systemctl --user enable --now runroll-blog.timer", "alice")
    wait_for(lambda: sandbox.path("/home/alice/posts").exists())
    configure(sandbox, '[jobs.blog]\nscheduler = "systemd:runroll-blog.timer"\ncommand = "id -un >> ~/posts"\n')
    wait_for(lambda: outcomes(sandbox, "blog", *config) == ["ok"])
    assert sandbox.path("/home/alice/posts").read_text() == "alice\n"
    assert [each for each in sandbox.json(*config, "doctor")["problems"] if each["severity"] == "fault"] == []


def test_systemd_with_no_config_shows_each_result_and_reruns_a_failure(sandbox):
    services = {
        "export": "Type=oneshot\nExecStart=/bin/sh -c 'echo $INVOCATION_ID >> tries; cat input || exit 3'",
        "good": "Type=oneshot\nExecStart=/bin/true",
        "slow": "Type=oneshot\nTimeoutStartSec=100ms\nExecStart=/bin/sleep 99",
        "busy": "ExecStart=/bin/sleep 99",
        "unmet": "ExecStart=/bin/true\n[Unit]\nConditionPathExists=/absent",
        "orphan": "ExecStart=/bin/true\n[Unit]\nRequires=broken.service\nAfter=broken.service",
    }
    timer = "[Timer]\nOnActiveSec=0\nOnUnitActiveSec=1d\nAccuracySec=1ms\n[Install]\nWantedBy=timers.target\n"
    for name, service in services.items():
        sandbox.write(f"{UNITS}/{name}.service", f"[Service]\n{service}\n")
        sandbox.write(f"{UNITS}/{name}.timer", timer)
    sandbox.write(f"{UNITS}/broken.service", "[Service]\nType=oneshot\nExecStart=/bin/false\n")
    sandbox.start_user_manager()
    sandbox.shell(f"systemctl --user enable --now {' '.join(f'{name}.timer' for name in services)}", "alice")

    def states():
        return {job["name"]: job["state"] for job in sandbox.json("status")["jobs"] if job["name"] in services}

    expected = {
        "export": "failed",
        "good": "ok",
        "slow": "failed",
        "busy": "running",
        "unmet": "skipped",
        "orphan": "failed",
    }
    wait_for(lambda: states() == expected)
    assert sandbox.json("show", "export")["runs"][0]["exit_code"] == 3
    assert "export.service: Failed with result" in sandbox.run(RUNROLL, "logs", "export").stdout
    assert sandbox.json("rerun", "busy", "--yes")["verdict"] == "blocked"

    sandbox.write("/home/alice/input", "")
    assert sandbox.json("rerun", "export", "--yes", "--force", "--reason", "the input is there")["applied"]
    wait_for(lambda: outcomes(sandbox, "export") == ["failed", "ok"])
    assert len(set(sandbox.path("/home/alice/tries").read_text().split())) == 2


def test_a_users_own_service_is_given_a_rerun(sandbox):
    config = configure(sandbox, '[jobs.blog]\nscheduler = "systemd:blog.timer"\ncommand = "umask >> ~/masks"\n')
    sandbox.shell(f"ln -s {shlex.quote(config[1])} /home/alice/c.toml", "alice")
    sandbox.write(f"{UNITS}/blog.timer", "[Timer]\nOnCalendar=yearly\n")
    wrapper = f"{RUNROLL} --config /home/alice/c.toml run blog"
    sandbox.write(f"{UNITS}/blog.service", f"[Service]\nType=oneshot\nUMask=0027\nExecStart={wrapper}\n")
    sandbox.start_user_manager()
    for user in ("alice", "root"):
        rerun = ("rerun", "blog", "--yes", "--force", "--reason", "a test", "--wait")
        wait_for(lambda: "blog.service" not in sandbox.shell("systemctl --user list-jobs", "alice"))
        done = sandbox.run(RUNROLL, "--config", "/home/alice/c.toml", *rerun, user=user)
        assert done.returncode == 0, done.stdout + done.stderr
    assert sandbox.path("/home/alice/masks").read_text() == "0027\n0027\n"
