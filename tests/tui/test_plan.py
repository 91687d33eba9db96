from threading import Event

import pytest

from console.model.errors import RunrollError
from console.model.plan import Request
from tests.tui.harness import RecordingBackend, console


@pytest.mark.parametrize("key", ["enter", "escape", "n"])
async def test_a_plan_defaults_to_cancel(morning, key):
    async with console(morning) as operator:
        await operator.press("x")
        await operator.sees(
            "Reset: blog on web1", "t-142  processing → pending", "process 4411441 is gone", "[ Cancel ]"
        )
        await operator.press(key)
        await operator.stops_seeing("Cancel")
        assert operator.backend.performed == []


@pytest.mark.parametrize(
    ("key", "confirm", "phase", "status"),
    [("x", ["y"], "waiting", "pending"), ("X", ["right", "enter"], "ok", "published")],
)
async def test_a_confirmed_plan_is_performed_once(morning, key, confirm, phase, status):
    async with console(morning) as operator:
        await operator.press(key)
        await operator.sees("ready")
        await operator.press(*confirm)
        await operator.sees("blog: ")
        assert morning.entry_status("t-142") == status
        assert operator.backend.performed == [(Request("reset", "blog", new_phase=phase), False, "")]


async def test_keys_typed_before_the_plan_shows_confirm_nothing(morning):
    release = Event()

    class Slow(RecordingBackend):
        def plan(self, request):
            release.wait(20)
            return super().plan(request)

    async with console(morning, Slow) as operator:
        await operator.press("x", "y", "right")
        await operator.sees("Looking at the job")
        release.set()
        await operator.sees("ready", "[ Cancel ]")
        assert operator.backend.performed == []


async def test_an_override_needs_the_name_and_a_reason(morning):
    async with console(morning) as operator:
        await operator.press("G", "r")
        await operator.sees("has already succeeded.")
        await operator.press("y", *"cache", "enter")
        await operator.sees("That is not this job's name.")
        await operator.press(*"-warm", "enter", "enter")
        await operator.sees("A reason is needed.")
        assert operator.backend.performed == []
        await operator.press(*"cold", "enter")
        await operator.sees("waiting for its first record")
        assert operator.backend.performed == [(Request("rerun", "cache-warm"), True, "cold")]


async def test_a_blocked_plan_has_no_way_through(morning):
    async with console(morning) as operator:
        await operator.press(*"jjjj", "r")
        await operator.sees("✗ blocked", "[ Close ]")
        await operator.press("y", "right", "enter")
        await operator.stops_seeing("✗ blocked")
        assert operator.backend.performed == []


async def test_when_the_world_has_changed_the_new_plan_starts_from_cancel(web1):
    async with console(web1.add_blog()) as operator:
        await operator.press("x")
        await operator.sees("ready")
        web1.add_blog(entries=("t-142", "t-150"))
        await operator.press("y")
        await operator.sees("things have moved on", "t-150  processing → pending", "[ Cancel ]")
        assert web1.entry_status("t-142") == "processing"


async def test_a_failure_stays_on_screen(morning):
    class Failing(RecordingBackend):
        def perform(self, confirmed, **_):
            raise RunrollError("write [/srv/blog] failed: no space")

    async with console(morning, Failing) as operator:
        await operator.press("x")
        await operator.sees("ready")
        await operator.press("y")
        await operator.sees("write [/srv/blog] failed: no space", "[ Close ]")


async def test_a_long_plan_scrolls_and_keeps_its_buttons(web1):
    async with console(web1.add_blog(entries=[f"t-{number}" for number in range(60)])) as operator:
        await operator.press("x")
        await operator.sees("t-0 ", "[ Cancel ]", "esc Cancel")
        await operator.press("G")
        await operator.sees("t-59 ", "Guards passed", "[ Cancel ]")
