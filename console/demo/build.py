"""A folder of sample jobs: real files, read by the real code."""

import json
import os
import sys
import time
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template

from console.config.load import load_config
from console.demo import stories
from console.demo.scene import Scene
from console.host.system import host_timezone
from console.text.words import local_datetime

STORIES = (
    *(stories.blog, stories.daily_notes, stories.shared_ledger, stories.plain_files),
    *(stories.outage, stories.already_done, stories.live_runs),
)


def _times(now: float) -> dict[str, object]:
    """Schedules that fill the past day, leave an outage a few hours ago, and bring nothing due in the next six."""
    zone = host_timezone()

    def hour(ago: int) -> int:
        return local_datetime(now - ago * 3600, zone).hour

    def between(earliest: int, latest: int) -> str:
        first, last = hour(earliest), hour(latest)
        return f"{first}-{last}" if first <= last else f"0-{last},{first}-23"

    def listed(hours: Iterable[int]) -> str:
        return ",".join(map(str, sorted(hours)))

    def clear(preferred: int, otherwise: int) -> int:
        """How many hours ago it was that time of day, if that is clear of the outage and of what is to come."""
        return next((ago for ago in range(7, 17) if hour(ago) == preferred), otherwise)

    began, blog = local_datetime(now - 12 * 60, zone), local_datetime(now - clear(8, 9) * 3600, zone)
    return {
        "briefing": hour(4),
        "sync": listed(map(hour, range(3, 16, 3))),
        "rollup": between(16, 3),
        "thumbnails": between(16, 5),
        "rotate": listed(map(hour, (6, 10, 14))),
        "warehouse": f"{began.minute} {listed((began.hour + later) % 24 for later in (0, 8, 16))}",
        "blog": f"0 {blog.hour} * * {listed((blog.isoweekday() - earlier) % 7 for earlier in (0, 2, 4))}",
        "notes": hour(clear(6, 11)),
        "export": hour(clear(2, 15)),
        "index": hour(7),
    }


def build_demo(folder: str, now: float | None = None, *, live: bool = True) -> str:
    """Fills the folder, and returns the path of its config. With `live`, two runs go on for as long as we do."""
    now = now or time.time()
    programs = {"python": json.dumps(sys.executable), "path": json.dumps(os.environ.get("PATH", os.defpath))}
    path = Path(folder).absolute() / "config.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(
        Template(files("console.demo").joinpath("config.toml").read_text()).substitute(_times(now) | programs)
    )
    scene = Scene(load_config(str(path)), path.parent, now, live)
    for story in STORIES:
        story(scene)
    return str(path)
