"""The console on the demo's files."""

import json
import re
from contextlib import asynccontextmanager
from pathlib import Path

from console.backend.poller import BoardPoller
from console.config.load import load_config
from console.demo.build import build_demo
from tests.screenshots import self_contained
from tests.tui.harness import operating


@asynccontextmanager
async def watching(path):
    """Run the console on a config, with the poller's own thread."""
    config = load_config(path)
    poller = BoardPoller(lambda: config, config)
    poller.start()
    try:
        async with operating(poller) as operator:
            yield operator
    finally:
        poller.stop()


def topic_status(folder):
    return re.search(r'"t-142".*?"status": "(\w+)"', (folder / "blog" / "intake.json").read_text(), re.S)[1]


async def test_the_crash_is_read_with_no_key_and_recovered_with_two(tmp_path):
    async with watching(build_demo(str(tmp_path))) as operator:
        await operator.sees("died in stage image", "out of memory")
        await operator.press("r")
        await operator.sees("ready", "» skip  draft", "▶ run   image")
        await operator.press("y")
        await operator.sees("Rerun  ✓ ok", "recovered; rerun")
        assert not operator.app.state.detail("blog").attention
        await operator.press("escape", "5")
        await operator.selects(" rerun blog ")


async def test_a_reset_shows_on_the_board_and_can_then_be_acknowledged(tmp_path):
    async with watching(build_demo(str(tmp_path))) as operator:
        await operator.sees("t-142 in processing")
        await operator.press("x")
        await operator.sees("t-142  processing → pending")
        assert topic_status(tmp_path) == "processing"
        await operator.press("y")
        await operator.sees("now reset")
        assert topic_status(tmp_path) == "pending"
        await operator.press("a", "enter")
        await operator.until(lambda: operator.app.state.detail("blog").state == "acked", "the acknowledgement")


async def test_output_that_verify_finds_missing_stays_on_the_board(tmp_path):
    (tmp_path / "runs.json").write_text(json.dumps([{"started_at": "2020-01-01T00:00:00Z", "status": "ok"}]))
    path = tmp_path / "config.toml"
    path.write_text(
        'state_dir = "state"\n[jobs.push]\nledger = "runs.json"\ndone_when = { command = "test -e sent" }\n'
    )
    path.chmod(0o600)
    async with watching(str(path)) as operator:
        await operator.sees("All well")
        await operator.press("v")
        await operator.sees("mismatch")
        await operator.press("escape")
        await operator.sees("1 needs attention", "its output is not there")
        await operator.press("a", "enter")
        await operator.sees("Nothing needs attention", "acked", "mismatch: succeeded")
        assert [change.after for change in operator.app.state.backend.audit()[-1].changes] == ["acknowledged"]
        (tmp_path / "sent").touch()
        await operator.press("v")
        await operator.sees("All well")


async def test_no_picture_refers_to_an_outside_host(tmp_path):
    async with watching(build_demo(str(tmp_path))) as operator:
        fresh = self_contained(operator.app.export_screenshot())
    kept = [path.read_text("utf-8") for path in (Path(__file__).parents[2] / "screenshots").glob("*.svg")]
    assert {url for svg in (fresh, *kept) for url in re.findall(r"https?://[^\s\"')<]+", svg)} == {
        "http://www.w3.org/2000/svg"
    }


async def test_a_chain_that_broke_at_its_head_shows_one_cause_and_is_recovered_by_one_plan(tmp_path):
    async with watching(build_demo(str(tmp_path))) as operator:
        await operator.sees("orders-pull failed")
        await operator.press("/", *"orders", "enter")
        await operator.sees("exit 1; blocks orders-", "reruns it, and then what it blocks")
        await operator.press("R")
        await operator.sees("ready", "orders-load")
        await operator.press("y")

        def is_recovered():
            jobs = [job for job in operator.app.state.board.jobs if job.job.name.startswith("orders")]
            return not any(job.attention or job.is_live for job in jobs)

        await operator.until(is_recovered, "the chain's recovery")
