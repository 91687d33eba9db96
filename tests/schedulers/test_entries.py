import pytest
from msgspec.structs import replace

from console.model.scheduler import SchedulerEntry
from console.schedulers import manager
from console.schedulers.cron.environment import cron_environment
from console.schedulers.entries import complete_entry
from console.text.sanitizing import sanitize
from tests.schedulers.hosts import Host


def entry(command):
    return complete_entry(SchedulerEntry("", "cron", "", command=command, cwd="/home/a", env=(("HOME", "/home/a"),)))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/local/bin/backup.sh >/dev/null 2>&1", "backup"),
        ("cd /srv/shop && MODE=live /usr/bin/python3 -u sync_orders.py --all", "sync_orders"),
        ("flock -n /run/x.lock nice -n 19 timeout 1h restic backup /home", "restic-backup"),
        ("flock -w 5 /run/x.lock -c 'cd /srv && ./report.pl'", "report"),
        ("/bin/bash /opt/pulse/deploy/cron.sh", "pulse-cron"),
        ("cd /var/www/shop && php artisan schedule:run", "shop-artisan-schedule-run"),
        ("test -x /usr/bin/renew && perl -e 'sleep int(rand(9))' && renew -q", "renew"),
        ("bash -lc '. ~/.env; uv run digest.py'", "digest"),
        ("'\x1b[2J'", "2J"),
        ("", "job"),
    ],
)
def test_a_job_is_named_after_the_program_that_does_its_work(command, name):
    assert entry(command).name == name


def test_names_that_clash_get_what_tells_them_apart_whatever_the_order(host):
    lines = [
        "@daily trade open 09:47\n",
        "@daily trade open 12:35\n",
        "@daily dump\n",
        "@daily /a/x\n",
        "@daily /b/x\n",
    ]
    host.crontab("@daily dump\n", "bob")
    found = []
    for order in (lines, lines[::-1]):
        host.crontab("".join(order))
        found.append({name: (each.user, each.command) for name, each in host.discover()[0].items()})
    assert found[0] == found[1] and len(found[0]) == 6
    assert {"trade-open-0947", "trade-open-1235", "dump-alice", "dump-bob"} < set(found[0])


@pytest.mark.parametrize(
    ("command", "logs"),
    [
        ("job >> ~/job.txt", ("/home/a/job.txt",)),
        ('cd /srv; job > "out/$(date +%F) a.txt" 2>&1', ("/srv/out/* a.txt",)),
        ("job 2> $HOME/err | tee -a /var/log/job.log", ("/home/a/err", "/var/log/job.log")),
        ("pg_dump shop > /backups/shop.sql", ()),
        ("job &> /dev/null # > not.log", ()),
        ("echo 'a > b.log'", ()),
    ],
)
def test_logs_are_found_in_redirects(command, logs):
    assert entry(command).logs == logs


@pytest.mark.parametrize(
    ("command", "wraps", "calls"),
    [
        ("/v/bin/runroll --config /etc/run run blog", "blog", True),
        (("/v/bin/python", "-m", "console", "--config=/c", "run", "blog"), "blog", True),
        ("flock /l sh -c 'runroll run blog' >> log", "blog", True),
        ("runroll catchup", None, True),
        ("cd /srv/runroll && ./run blog", None, False),
    ],
)
def test_calls_to_runroll(command, wraps, calls):
    assert (entry(command).wraps, entry(command).calls_runroll) == (wraps, calls)


@pytest.mark.parametrize(
    "template",
    [
        "DB_PASS={} job",
        "mysqldump -u shop -p{} shop",
        "curl -u ops:{} https://example.test",
        "job --api-key {}",
        "job --db-pass={}",
        "curl -H 'X-Auth-Token: {}' https://example.test",
    ],
)
def test_secrets_in_a_command_are_masked(template):
    secret = f"s3cr3t{sum(map(ord, template))}x"
    assert secret not in sanitize(entry(template.format(secret)).command)


def test_the_managers_commands():
    system = SchedulerEntry("a", "systemd", "", unit="a.service")
    own, agent = replace(system, manager_uid=501), SchedulerEntry("a", "launchd", "", unit="x.a", manager_uid=501)
    assert (
        " ".join(manager.start_command(system)) == "systemctl --system --no-ask-password start --no-block -- a.service"
    )
    assert " ".join(manager.stop_command(own)) == "systemctl --user --no-ask-password stop --no-block -- a.service"
    assert manager.manager_env(own)["XDG_RUNTIME_DIR"] == "/run/user/501"
    assert manager.start_command(agent) == ("/bin/launchctl", "kickstart", "gui/501/x.a")
    assert manager.journal_command(system, 10.5, 20.5, None, False)[-3:] == (
        "--since=@10",
        "--until=@21",
        "--unit=a.service",
    )
    assert manager.journal_command(agent, None, None, None, False) is None
    assert manager.start_command(entry("job")) is manager.start_command(replace(system, installed=False)) is None


def test_crons_own_environment(tmp_path):
    debian, cronie = (
        cron_environment("alice", Host(tmp_path / each, cron=each).machine) for each in ("debian", "cronie")
    )
    assert debian == {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin", "HOME": "/home/alice", "LOGNAME": "alice"}
    assert cronie == {**debian, "USER": "alice", "PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}
