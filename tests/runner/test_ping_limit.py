"""The last result reaches a monitor that drops pings past five a minute."""

import time

import pytest

from console.model.job import Job, Secret
from console.runner import pings
from console.runner.recorder import new_run_id
from console.state.writer import StateWriter
from tests.support import DAY, daily


def limit_to_five(server, refusal):
    """Have the server drop each ping after its fifth, and return the list of those that it takes."""
    taken, answer = [], server.answer

    def limited(seen):
        if len(taken) >= 5:
            return refusal
        taken.append(seen.path.rpartition("/")[2])
        return answer(seen)

    server.answer = limited
    return taken


@pytest.mark.parametrize(("command", "last"), [("true", "0"), ("echo >> n; test $(wc -l < n) -lt 7 || exit 4", "4")])
def test_a_replay_leaves_room_for_its_last_result(site, server, command, last):
    site.write("ping", server.ping_url)
    settings = f'schedule = "{daily()}"\ntype = "sequence"\nping_url = {{ file = "ping" }}'
    site.configure(f'[jobs.job]\ncommand = "{command}"\n{settings}').run_shifted(-9 * DAY, "run", "job")
    server.seen.clear()
    taken = limit_to_five(server, (200, "OK"))  # as if it dropped them without a word
    site.run("run", "job")
    assert len(site.report().runs) >= 7
    assert (taken[-1], taken) == (last, server.pings)


def ping_a_run(site, server, code, **options):
    job = Job("job", state_dir=str(site.folder / "state"), ping_url=Secret(env="URL"))
    pinger = pings.Pinger(job, {"URL": server.ping_url}, new_run_id(), **options)
    pinger.start()
    notes = pinger.finish(code)
    StateWriter(job.state_dir).add_notes(*notes)
    return notes


def test_a_backfill_repeats_no_success_but_tells_of_each_change(site, server):
    for code in (0, 0, 0, 0, 1, 0, 0):
        ping_a_run(site, server, code, is_older_slot=True)
    assert server.pings == ["start", "0", "0", "1", "0"]


@pytest.mark.parametrize("refusal", [(429, ""), (200, "OK (rate limited)")])
def test_a_result_that_our_own_pings_crowded_out_waits_for_room(site, server, monkeypatch, refusal):
    taken, sleep = limit_to_five(server, refusal), time.sleep
    monkeypatch.setattr(pings, "PAUSES", ())
    monkeypatch.setattr(time, "sleep", lambda seconds: taken.clear() if seconds > 10 else sleep(seconds))
    notes = [ping_a_run(site, server, code)[-1] for code in (0, 0, 3)]
    assert (taken, notes[-1].message) == (["3"], "exit 3 delivered")
