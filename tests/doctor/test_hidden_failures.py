import subprocess
import tomllib

import pytest

from console.doctor.hidden_failures import check_hidden_failures
from console.model.job import Job
from tests.schedulers.hosts import Host


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    host.write("/bin/dash", "")
    host.path("/bin/sh").symlink_to("dash")
    return host


def fixes(host):
    entry = host.only()
    job = Job("job", schedule=entry.schedule, command=entry.command)
    return [problem.fix for problem in check_hidden_failures(job, entry, host.machine)]


@pytest.mark.parametrize(
    "command",
    [
        "false | gzip > out.gz",
        "false &",
        "(false > out-$(date +\\%F) 2>&1 &)",
        "cd . && false 2>&1 | cat | cat >out & # it's quick",
        "flock -n lock -c 'false | cat'",
        "nice sh -c \"false 'a b' | cat\"",
        "bash -c 'false &'",
        "false '\\\\\\\\' | cat%some%input",
        "false &>/dev/null",
    ],
)
def test_the_fix_is_a_crontab_line_whose_failure_shows(host, tmp_path, command):
    def exit_code():
        return subprocess.run(["dash", "-c", host.only().command], cwd=tmp_path, input=b"").returncode

    host.write("/etc/cron.d/job", f"5 3 * * mon alice {command}\n")
    before = host.only()
    assert exit_code() == 0
    (fix,) = fixes(host)
    host.write("/etc/cron.d/job", f"{fix}\n")
    assert fix.startswith("5 3 * * mon alice ") and host.only().stdin == before.stdin
    assert exit_code() == 1 and fixes(host) == []


@pytest.mark.parametrize(
    "line",
    [
        "@daily a && b || c",
        "@daily echo 'a | b &' >&2",
        "@daily echo input | work",
        "@daily ps ax | grep -q web || start",
        "@daily x=$(ls | head -1); work $x",
        "@daily a & b & wait",
        "@daily bash -euo pipefail -c 'a | b'",
        "@daily runroll run job 2>&1 | logger",
        "@reboot server &",
        "SHELL=/bin/bash\n@daily set -eo pipefail; a | b &>/dev/null",
    ],
)
def test_a_command_whose_failure_shows_is_left_alone(host, line):
    host.crontab(f"{line}\n")
    assert fixes(host) == []


def test_a_shell_that_has_pipefail_is_kept(host):
    host.crontab("SHELL=/bin/bash\n0 3 * * * pg_dump shop | gzip > shop.gz\n")
    assert fixes(host) == ["0 3 * * * set -o pipefail; pg_dump shop | gzip > shop.gz"]


def test_a_service_gets_its_exec_line_with_variables_as_written(host):
    host.timer("dump", service="Environment=DB=shop\nExecStart=/bin/sh -c 'pg_dump ${DB} | gzip > %t/$$$$.gz'")
    assert fixes(host) == ['ExecStart=/bin/bash -c "set -o pipefail; pg_dump ${DB} | gzip > %t/$$$$.gz"']


def test_a_configs_command_gets_its_key(host):
    (problem,) = check_hidden_failures(Job("job", command="pg_dump | gzip"), None, host.machine)
    assert (problem.severity, "pg_dump" in problem.message) == ("fault", True)
    assert tomllib.loads(problem.fix) == {"command": "/bin/bash -o pipefail -c 'pg_dump | gzip'"}


@pytest.mark.parametrize("command", ["set -o pipefail; a | b", "sh -o pipefail -c 'a | b'"])
def test_pipefail_is_a_fault_only_under_a_dash_that_lacks_it(host, command):
    host.crontab(f"0 3 * * * {command}\n")
    (fix,) = fixes(host)
    host.crontab(f"{fix}\n")
    assert fix.startswith("0 3 * * * /bin/bash -o pipefail -c ") and fixes(host) == []
    host.crontab(f"0 3 * * * {command}\n")
    host.write("/bin/dash", "errexit pipefail")
    assert fixes(host) == []
