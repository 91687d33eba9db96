"""What every action in the registry must do. A new action needs a scene in SCENES, and then gets all of these."""

import fcntl
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

import console
from console.actions import engine
from console.actions.protocol import ActionResult, LockSet
from console.actions.registry import ACTIONS, load_action
from console.backend import actions as backend
from console.backend.action_keys import action_title, keyed_actions
from console.backend.summaries import summary_of
from console.model.notes import Pause
from console.model.plan import Request
from console.model.registry import UnknownNameError
from console.state.reader import StateReader
from console.state.writer import StateWriter
from tests.support import DAY, ago, daily

every_action = pytest.mark.parametrize("name", list(ACTIONS))


# A scene gives the job something for one action to do. Its number picks one of two, whose plans differ.


def dead_run(site, number):
    with subprocess.Popen(["true"]) as dead:
        site.write("manifest.json", {"id": f"r{number}", "started_at": ago(30), "status": "running", "pid": dead.pid})
    return 'manifests = "manifest.json"'


def slot_not_run(site, number):
    return f'schedule = "{daily(6 + number)}"\ntype = "state"\ncommand = "true"\nsafety = "idempotent"'


def live_run(site, number):
    worker = site.spawn(["sleep", "600"])
    site.write("manifest.json", {"started_at": ago(0), "status": "running", "pid": worker.pid})
    return 'manifests = "manifest.json"'


def failed_run(site, number):
    site.write_lines("ledger.jsonl", [{"started_at": ago(600 - 60 * number), "status": "failed"}])
    return 'ledger = "ledger.jsonl"'


def future_run(site, number):
    site.write_lines("ledger.jsonl", [{"started_at": ago(-(5 + number) * DAY), "status": "ok"}])
    return 'ledger = "ledger.jsonl"\nsafety = "idempotent"'


def paused(site, number):
    StateWriter(str(site.folder / "state")).add_notes(Pause("job", time.time() - 600 + 60 * number, "ana", "why"))
    return 'command = "true"'


def gap(site, number):
    return f'schedule = "{daily(6 + number)}"\ntype = "sequence"\ncommand = "true"\nsince = "{ago(3 * DAY)}"'


def extra(site, number):
    return f'steps = [{{ name = "step{number}", command = "true" }}]'


SCENES = {"reset": dead_run, "rerun": slot_not_run, "stop": live_run, "ack": failed_run, "void": future_run}
SCENES |= {"pause": paused, "resume": paused, "mark": slot_not_run, "backfill": gap, "start": extra}


def set_scene(site, name, number=0):
    """Return the config of a job for which the action has something to do."""
    site.write("job.lock", "")
    return site.configure(f'[jobs.job]\nlock = "job.lock"\n{SCENES[name](site, number)}').config()


def confirmed_plan(config, name):
    plan = engine.propose(config, Request(name, "job", force=True, reason="sure")).plan
    assert plan.status in ("ready", "needs_force"), plan
    return plan


def replace_apply(monkeypatch, name, observe=lambda: None):
    """Have the action call `observe` in place of its changes. Return the list of what that returned."""
    action_class, observations = ACTIONS.load(name), []
    real_plan = action_class.plan

    def apply(context):
        observations.append(observe())
        return ActionResult("Observed.")

    monkeypatch.setattr(action_class, "plan", lambda *arguments: real_plan(*arguments)._replace(apply=apply))
    return observations


def files_and_workers(site):
    contents = {path: path.read_bytes() for path in site.folder.rglob("*") if path.is_file()}
    return contents, [worker.poll() for worker in site.children]


def audit_of(config):
    return StateReader(config.state_dir).audit(10)


def is_locked(path):
    if not path.exists():
        return False
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@every_action
def test_it_declares_all_that_the_engine_and_the_front_ends_need(name):
    action = load_action(name)
    assert isinstance(action.locks, LockSet)
    assert {type(action.keeps_backups), type(action.runs_detached)} == {bool}
    assert action.help.endswith(".") and action.example.startswith(f"runroll {name} ")
    assert action.keys
    for key in action.keys:
        keyed = keyed_actions()[key.key]
        assert (keyed.name, action_title(keyed.request("job", (), None))) == (name, key.title)


@every_action
def test_it_suggests_itself_where_it_has_something_to_do(site, name):
    set_scene(site, name)
    suggested = [suggestion.key for suggestion in load_action(name).suggest(summary_of(site.report()))]
    assert suggested and all(key in load_action(name).keys for key in suggested)


@every_action
def test_planning_changes_nothing(site, name):
    config = set_scene(site, name)
    before = files_and_workers(site)
    assert backend.plan(config, Request(name, "job")).changes
    assert files_and_workers(site) == before


@every_action
def test_readonly_blocks_it_even_with_a_plan_made_before(site, name):
    config = set_scene(site, name)
    plan, before = confirmed_plan(config, name), files_and_workers(site)
    done = engine.perform(replace(config, readonly=True), plan, "operator")
    assert (done.applied, done.status, done.guards[0].name) == (False, "blocked", "readonly")
    assert files_and_workers(site) == before


@every_action
def test_the_intent_is_audited_before_the_change_and_the_result_after(site, monkeypatch, name):
    config = set_scene(site, name)
    plan = confirmed_plan(config, name)
    audits = replace_apply(monkeypatch, name, lambda: audit_of(config))
    assert engine.perform(config, plan, "operator").applied
    [[intent]] = audits
    assert (intent.action, intent.user, intent.result, intent.changes) == (name, "operator", "started", plan.changes)
    assert (intent.backup is not None) == load_action(name).keeps_backups
    assert [entry.result for entry in audit_of(config)] == ["Observed."]


@every_action
def test_a_plan_that_has_changed_is_refused(site, monkeypatch, name):
    plan = confirmed_plan(set_scene(site, name), name)
    config = set_scene(site, name, number=1)
    later = confirmed_plan(config, name)
    assert (later.changes, later.steps) != (plan.changes, plan.steps)
    applied = replace_apply(monkeypatch, name)
    done = engine.perform(config, plan, "operator")
    assert (done.applied, applied, audit_of(config)) == (False, [], [])
    assert "things have moved on" in done.result


@every_action
def test_the_locks_that_it_declares_are_held_while_it_is_applied(site, monkeypatch, name):
    config = set_scene(site, name)
    locks = [site.folder / path for path in ("state/locks/job.action", "state/locks/job.lock", "job.lock")]
    plan = confirmed_plan(config, name)
    held = replace_apply(monkeypatch, name, lambda: [is_locked(lock) for lock in locks])
    engine.perform(config, plan, "operator")
    keeps_runs_out = load_action(name).locks is not LockSet.ACTIONS
    assert held == [[True, keeps_runs_out, keeps_runs_out]]
    assert not any(map(is_locked, locks))


def test_an_unknown_action_is_an_error(site):
    config = site.configure("[jobs.job]").config()
    with pytest.raises(UnknownNameError, match="there is no action called dance"):
        backend.plan(config, Request("dance", "job"))


def modules_loaded_by(program, *arguments):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = subprocess.run([sys.executable, "-c", f"{report}; {program}", *arguments], capture_output=True, text=True)
    modules = set(done.stderr.split())
    assert "console" in modules, done.stderr
    return modules


def test_status_loads_no_action_and_the_keys_load_no_planner(site):
    site.configure("[jobs.job]")
    by_status = modules_loaded_by("from console.cli.main import main; main()", "--config", site.path, "status")
    assert not [module for module in by_status if module.startswith(("console.actions", "console.runner"))]
    by_keys = modules_loaded_by("from console.backend.action_keys import keyed_actions; keyed_actions()")
    heavy = ("console.actions.engine", "console.runner", "console.records", "console.state", "console.status")
    assert not [module for module in by_keys if module.startswith(heavy)]


NEW_ACTION = """
from pathlib import Path

from console.actions.planning import make_plan
from console.actions.protocol import Action, ActionKey, ActionResult, LockSet, Proposal, Suggestion
from console.model.plan import Change


class TouchAction(Action):
    help = "Leave a mark in the job's folder."
    example = "runroll touch blog"
    keys = (ActionKey("T", "Touch", "Plan leaving a mark"),)
    locks = LockSet.ACTIONS
    keeps_backups = False
    runs_detached = True

    def suggest(self, job):
        yield Suggestion(self.keys[0])

    def plan(self, assessment, request):
        def apply(context):
            Path(assessment.evidence.job.cwd, "mark").touch()
            return ActionResult("Touched.")

        return Proposal(make_plan(request, "It has no mark.", changes=[Change("mark", "mark", "absent", "there")]), apply)
"""


def test_one_module_and_one_line_make_a_new_command_and_key(site, tmp_path_factory):
    root = tmp_path_factory.mktemp("copy")
    shutil.copytree(Path(console.__file__).parent, root / "console")
    (root / "console/actions/touch.py").write_text(NEW_ACTION)
    registry, line = root / "console/actions/registry.py", '"touch": "console.actions.touch:TouchAction",'
    registry.write_text(registry.read_text().replace('"reset": ', f'{line} "reset": '))
    in_copy = {"cwd": root, "env": os.environ | {"PYTHONPATH": str(root)}}
    mark = site.configure("[jobs.job]").folder / "mark"

    assert "Leave a mark in the job's folder." in site.run("--help", **in_copy).stdout
    assert (site.run("touch", "job", **in_copy).returncode, mark.exists()) == (3, False)
    assert (site.run("touch", "job", "--yes", **in_copy).returncode, mark.exists()) == (0, True)
    [entry] = site.json("audit", **in_copy)["entries"]
    assert (entry["action"], entry["result"]) == ("touch", "Touched.")

    program = "from console.tui.home import HomeScreen as H; print(*(each.tooltip for each in H.BINDINGS))"
    assert "Plan leaving a mark" in subprocess.check_output([sys.executable, "-c", program], text=True, **in_copy)
