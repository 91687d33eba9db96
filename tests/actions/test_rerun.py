"""Rerun: which steps run again, which guards object, and what the probes find."""

import json
import os
import pty
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from console.actions.rerun.waiting import wait_for_rerun
from console.backend import actions as backend
from console.host.processes import live_process
from console.model.job import Job, Probe
from console.model.plan import Request
from console.status.probes import run_probes
from console.text.words import iso
from tests.support import daily, wait_for

FORCE = ("--force", "--reason", "sure")
STEPS = "abcd"


def configure_job(site, settings):
    return site.configure(f'[jobs.job]\nschedule = "{daily()}"\n{settings}')


def pause_at(point):
    """Return shell that waits for a file called go, if the test has asked for a pause at this point."""
    return f"if [ -e pause-{point} ]; then rm pause-{point}; echo $$ > pid; until [ -e go ]; do sleep 0.02; done; fi"


def configure_four_steps(site, guarded):
    """Configure steps that each have one side effect, and can be paused before it, after it, or in their probe."""
    steps = ""
    for name in STEPS:
        steps += f'[[jobs.job.steps]]\nname = "{name}"\ncommand = "{pause_at(name + "-before")}; echo {name} >> effects; {pause_at(name + "-after")}"\n'
        answer = f"grep -qs {name} effects || exit 1"
        steps += f'done_when = {{ command = "{pause_at(name + "-between")}; {answer}" }}\n' if guarded else ""
    return configure_job(site, steps)


@pytest.mark.parametrize("victim", ["job", "wrapper", "both"])
@pytest.mark.parametrize(
    ("guarded", "point"),
    [
        (guarded, f"{name}-{when}")
        for guarded in (True, False)
        for name in STEPS
        for when in ("between", "before", "after")[not guarded :]
    ],
)
def test_killed_anywhere_no_side_effect_happens_twice_without_force(site, victim, guarded, point):
    configure_four_steps(site, guarded).write(f"pause-{point}", "")
    site.report()  # makes the store, which is most of the time that a first run takes
    wrapper = site.start("run", "job")
    pid = int(wait_for(lambda: site.read("pid")))
    if victim != "job":
        wrapper.kill()
    if victim != "wrapper":
        os.killpg(pid, signal.SIGKILL)
    site.write("go", "")
    wrapper.wait()
    wait_for(lambda: live_process(pid) is None and site.report().state != "running")

    plan = backend.plan(site.config(), Request("rerun", "job"))
    if plan.status == "ready":
        wait_for_rerun(
            site.config(), site.config().job("job"), backend.perform(site.config(), plan).run_id, 0, quiet=True
        )
    effects = site.read("effects").split()
    assert len(effects) == len(set(effects))
    if guarded:
        assert (effects, site.report().attention) == (list(STEPS), False)
    else:
        assert (plan.status, site.report().attention) == ("needs_force", True)


def test_finished_steps_are_checkpoints_and_force_repeats_only_the_one_that_failed(site):
    configure_job(
        site,
        'steps = [{ name = "a", command = "echo a >> effects" }, { name = "b", command = "echo b >> effects; test -e fixed" }]',
    )
    site.run("run", "job")
    plan = site.json("rerun", "job", "--yes")
    assert (plan["verdict"], [(step["safety"], step["will"]) for step in plan["steps"]]) == (
        "needs_force",
        [("none", "skip"), ("none", "run")],
    )
    site.write("fixed", "")
    assert (site.run("rerun", "job", "--yes", "--wait", *FORCE).returncode, site.read("effects")) == (0, "a\nb\nb\n")


@pytest.mark.parametrize(
    ("safety", "will", "verdict"),
    [("atomic", "skip", "ready"), ("guarded", "run", "ready"), ("none", "run", "needs_force")],
)
def test_a_bare_file_proves_nothing_about_the_step_that_was_cut_short(site, safety, will, verdict):
    step = (
        f'name = "a", command = "touch $RUNROLL_DATE; exit 1", safety = "{safety}", done_when = {{ file = "{{date}}" }}'
    )
    configure_job(site, f"steps = [{{ {step} }}]").run("run", "job")
    plan = site.json("rerun", "job", "--dry-run")
    assert (plan["steps"][0]["will"], plan["verdict"]) == (will, verdict)


def test_renaming_steps_does_not_make_a_failed_run_look_unstarted(site):
    configure_job(site, 'command = "exit 1"').run("run", "job")
    assert (
        configure_job(site, 'steps = [{ name = "new", command = "true" }]').json("rerun", "job", "--dry-run")["verdict"]
        == "needs_force"
    )


def test_the_jobs_own_probe_never_skips_an_attempt_that_failed(site):
    configure_job(
        site,
        'command = "touch $RUNROLL_DATE; test -e online && echo x >> pushed"\nsafety = "idempotent"\ndone_when = { file = "{date}" }',
    )
    site.run("run", "job")
    site.write("online", "")
    assert (site.run("rerun", "job", "--yes", "--wait").returncode, site.read("pushed")) == (0, "x\n")


@pytest.mark.parametrize(("safety", "verdict"), [("none", "needs_force"), ("guarded", "ready")])
def test_where_steps_only_describe_a_script_only_declared_safety_counts(site, safety, verdict):
    steps = f'steps = [{{ name = "a", safety = "{safety}", done_when = {{ command = "true" }} }}]'
    configure_job(site, f'command = "exit 1"\n{steps}').run("run", "job")
    plan = site.json("rerun", "job", "--dry-run")
    (step,) = plan["steps"]
    assert (plan["verdict"], step["will"], step["probe"]["done"], "whole script" in step["why"]) == (
        verdict,
        "run",
        True,
        True,
    )


@pytest.mark.parametrize(
    ("settings", "arguments", "verdict", "guard"),
    [
        ("", (), "blocked", "command"),
        ('command = "true"\nrequires_env = ["ONLY_MINE"]', (), "blocked", "environment"),
        ('command = "true"\nrequires_commands = ["no-such-program"]', (), "blocked", "environment"),
        ('command = "true"\ntype = "moment"', (), "needs_force", "lateness"),
        (
            'command = "true"',
            ("--slot", time.strftime("%F", time.gmtime(time.time() - 3 * 86400))),
            "needs_force",
            "older slot",
        ),
        ('command = "true"\ndone_when = { command = "exit 7" }', (), "needs_force", "probes"),
        ('command = "true"\ndone_when = { command = "true" }', (), "needs_force", "not done"),
        ('command = "true"\nledger = "missing.jsonl"', (), "needs_force", "safe to repeat"),
    ],
)
def test_each_guard_objects_to_its_own_case(site, settings, arguments, verdict, guard):
    plan = configure_job(site, settings).json("rerun", "job", "--yes", *arguments, env={**os.environ, "ONLY_MINE": "1"})
    failing = [each["name"] for each in plan["guards"] if each["result"] != "pass"]
    assert (plan["verdict"], failing, plan["applied"]) == (verdict, [guard], False)


def test_a_time_that_is_not_a_slot_is_bad_usage(site):
    done = configure_job(site, 'command = "true"').run("rerun", "job", "--slot", "2026-06-01T00:07:00Z")
    assert (done.returncode, "not a slot" in done.stderr) == (2, True)


def test_an_unwrapped_jobs_own_success_counts_as_done(site):
    site.write_lines("runs.jsonl", [{"started_at": iso(time.time() - 60), "status": "ok"}])
    assert (
        configure_job(site, 'command = "true"\nledger = "runs.jsonl"').json("rerun", "job", "--yes")["verdict"]
        == "needs_force"
    )


def test_it_has_the_schedulers_environment_and_outlives_the_connection(site):
    site.write(".env", "FROM_FILE=${LEAK:-clean}\nBOTH=file\n")
    command = "(env; pwd; umask) > seen; until [ -e go ]; do sleep 0.05; done; flock -n job.lock true"
    configure_job(site, f'command = "{command}"\nenv_file = ".env"\nenv = {{ BOTH = "config" }}\nlock = "job.lock"')
    ours, theirs = pty.openpty()
    shell = {"PATH": f"/operator:{os.environ['PATH']}", "LEAK": "operator"}
    client = site.start(
        "rerun", "job", "--wait", stdin=theirs, stdout=theirs, stderr=theirs, env=shell, cwd="/", umask=0o077
    )
    os.write(ours, b"y\n")
    wait_for(lambda: "022" in site.read("seen"))
    os.killpg(client.pid, signal.SIGHUP)
    client.wait()
    for descriptor in (ours, theirs):
        os.close(descriptor)
    site.write("go", "")
    wait_for(lambda: site.report().last_run.outcome != "running")
    seen, run = site.read("seen").splitlines(), site.report().last_run
    assert {"FROM_FILE=clean", "BOTH=config", str(site.folder)} <= set(seen)
    assert not [line for line in seen if "operator" in line]
    assert (run.outcome, run.trigger, run.actor) == ("ok", "rerun", site.json("audit")["entries"][0]["user"])


def test_two_reruns_at_once_make_one_run(site):
    configure_job(site, 'command = "echo x >> effects"')
    for each in [site.start("rerun", "job", "--yes", "--wait") for _ in range(4)]:
        each.wait()
    assert site.read("effects") == "x\n"


@pytest.fixture
def server():
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(int(self.path[1:4]))
            self.end_headers()
            self.wfile.write(self.path.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as pages:
        threading.Thread(target=pages.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{pages.server_port}"
        pages.shutdown()


@pytest.mark.parametrize(
    ("path", "contains", "done"),
    [
        ("200", None, True),
        ("404", None, False),
        ("410", None, False),
        ("503", None, None),
        ("200", "nope", False),
        ("200/{entry}", "a%2Fb%3F%20c", True),
    ],
)
def test_url_probes(server, path, contains, done):
    assert run_probes([Probe("url", f"{server}/{path}", contains)], Job("job"), {"entry": "a/b? c"}, {}).done is done


@pytest.mark.parametrize(
    ("command", "contains", "done"),
    [
        ("true", None, True),
        ("false", None, False),
        ("exit 2", None, None),
        ("echo yes", "yes", True),
        ("echo no", "yes", False),
        ("echo yes; false", "yes", None),
        (("no-such-program",), None, None),
    ],
)
def test_command_probes(command, contains, done):
    assert run_probes([Probe("command", command, contains)], Job("job"), {}, os.environ).done is done


@pytest.mark.parametrize(("entry", "done"), [("a", True), ("*", False), ("../x/a", None)])
def test_an_entry_id_stays_a_name_in_a_file_probe(site, entry, done):
    site.write("x/a.md", json.dumps(entry))
    assert run_probes([Probe("file", f"{site.folder}/*/{{entry}}.md")], Job("job"), {"entry": entry}, {}).done is done
