"""Adding a job from the console."""

from console.backend.poller import BoardPoller
from console.config.load import load_config
from tests.support import utc
from tests.tui.harness import WIDE, console, operating
from tests.tui.morning import DAY, HOUR, MIDNIGHT

LOG = "".join(
    f"{utc(start)} Starting backup\n{utc(start + 60)} Alles klar\n"
    for start in range(MIDNIGHT - 3 * DAY + 3 * HOUR, MIDNIGHT + DAY, DAY)
)


async def test_an_empty_board_offers_to_add_a_job_and_asks_about_its_log(web1):
    log = web1.write("backup.log", LOG)
    before = web1.path.read_text()
    async with console(web1) as operator:
        await operator.sees("+ Add")
        await operator.press("+", *"backup", "enter", *"/no/such.log", "enter")
        await operator.sees("there is no /no/such.log")
        await operator.press("ctrl+u", *str(log), "enter")
        await operator.sees('1  "Alles klar" (4 of 4 runs)')
        await operator.press("1", "enter")
        await operator.sees("Add: backup", "· ok", "rhythm of its last", "y Write")
        assert web1.path.read_text() == before
        await operator.press("y")
        await operator.sees("Added backup")
        await operator.sees_after_refresh("All well")
    assert 'ok = ["Alles klar"]' in web1.path.read_text()


async def test_a_source_that_is_not_understood_is_settled_and_escape_changes_nothing(web1):
    web1.write("backup.log", LOG)
    before = web1.configure('[jobs.backup]\nledger = "backup.log"').path.read_text()
    async with console(web1, size=WIDE) as operator:
        await operator.sees("+ asks what it needs to know")
        for last_key in ("escape", "y"):
            assert web1.path.read_text() == before
            await operator.press("+")
            await operator.sees("Settle: backup", "Alles klar")
            await operator.press("1", "enter")
            await operator.sees("To change in")
            await operator.press(last_key)
        await operator.sees("Changed backup")
        await operator.sees_after_refresh("All well")


async def test_a_discovered_job_makes_the_first_config_and_the_others_stay(web1, monkeypatch):
    path = web1.folder / "first" / "config.toml"
    for module in ("console.config.reader", "console.backend.adding"):
        monkeypatch.setattr(f"{module}.DEFAULT_PATHS", (str(path),))
    for name in ("STATE_DIR_AT_HOME", "STATE_DIR_WITHOUT_HOME"):
        monkeypatch.setattr(f"console.config.jobs.{name}", str(web1.folder / "state"))
    web1.write("host/etc/crontab", "0 3 * * * root /opt/backup\n0 4 * * * root /opt/sync\n")
    poller = BoardPoller(lambda: load_config(None), load_config(None))
    poller.refresh()
    async with operating(poller, WIDE) as operator:
        await operator.sees("+ adds it to the config")
        await operator.press("+", "enter")
        await operator.sees('scheduler = "cron:/opt/backup"')
        await operator.press("y")
        await operator.sees("Added backup")
        poller.refresh()
    assert [(job.name, job.discovered) for job in poller.config.jobs] == [("backup", False), ("sync", True)]


async def test_a_readonly_console_adds_nothing(web1):
    async with console(web1.configure("", top="readonly = true")) as operator:
        assert "+" not in operator.text
        await operator.press("+")
        await operator.sees("This console is readonly.")
