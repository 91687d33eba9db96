"""Pings through the real `runroll run`."""

from contextlib import ExitStack

from tests.servers import CHECK, Server
from tests.support import wait_for


def pinged_job_table(site, name, url, command, more=""):
    """Return the config table of a job that pings this URL."""
    site.write(f"{name}.url", url)
    return f'[jobs.{name}]\ncommand = {command}\nping_url = {{ file = "{name}.url" }}\n{more}\n'


def pings_of(report):
    return [(beat.ok, beat.detail) for beat in report.beats]


def test_whatever_the_monitor_does_the_job_runs_keeps_its_code_and_the_failure_is_recorded(site):
    causes = {
        "refuses": (None, "Connection refused"),
        "missing": ((404, "not found"), 'the monitor answered 404 "not found"'),
        "drops": ((200, "OK (not found)"), 'the monitor answered 200 "OK (not found)"'),
        "hangs": ("hang", "no answer in"),
    }
    with ExitStack() as stack:
        servers = {name: stack.enter_context(Server()) for name in causes}
        for name, server in servers.items():
            server.always = causes[name][0]
        servers["refuses"].close()
        site.configure(
            "".join(pinged_job_table(site, n, s.ping_url, f'"touch {n}; exit 7"') for n, s in servers.items())
        )
        runs = [site.start("run", name) for name in causes]
        assert [run.wait() for run in runs] == [7] * 4
    for name, (_, cause) in causes.items():
        assert (site.folder / name).exists()
        report = site.report(name)
        (started, start), (ended, result) = pings_of(report)
        assert (started, ended, report.last_run.exit_code, report.last_heartbeat) == (False, False, 7, None)
        assert start.startswith(f"start not delivered: {cause}")
        assert result.startswith(f"exit 7 not delivered: {cause}")
        assert CHECK not in start + result


def test_ledger_ping_and_wrapper_agree(site, server):
    commands = {0: '"echo private"', 9: '"exit 9"', 127: '["no-such-program"]', 137: '"kill -9 $$"'}
    site.configure(
        "".join(pinged_job_table(site, f"job{code}", server.ping_url, command) for code, command in commands.items())
    )
    for code in commands:
        server.seen.clear()
        assert site.run("run", f"job{code}").returncode == code
        run = site.report(f"job{code}").last_run
        assert (run.exit_code, server.pings) == (code, ["start", str(code)])
        assert {each.query["rid"][0] for each in server.seen} == {run.id}
        assert b"private" not in server.seen[-1].body


def test_an_overlap_skip_is_no_success(site, server):
    site.configure(pinged_job_table(site, "job", server.ping_url, '"while [ ! -e go ]; do sleep 0.02; done"'))
    first = site.start("run", "job")
    try:
        wait_for(lambda: server.pings)
        assert site.run("run", "job").returncode == 0
        assert server.pings == ["start", "log"]
    finally:
        site.write("go", "")
    assert first.wait() == 0
    assert pings_of(site.report()) == [(True, f"{what} delivered") for what in ("start", "note", "success")]
