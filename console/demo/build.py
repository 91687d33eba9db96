"""Building a folder of sample jobs. The files are real, and are read by the real code."""

import json
import os
import sys
import time
from collections.abc import Iterable
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from string import Template

from console.config.load import load_config
from console.demo.histories import HISTORY_WRITERS
from console.demo.writer import DemoWriter
from console.host.system import host_timezone
from console.text.words import local_datetime


def build_demo(folder: str, now: float | None = None, *, live: bool = True) -> str:
    """Fill a folder with sample jobs and their histories, and return the path of its config.

    With `live`, two runs go on for as long as this process does.
    """
    now = now or time.time()
    config_path = Path(folder).absolute() / "config.toml"
    _write_config(config_path, now)
    writer = DemoWriter(load_config(str(config_path)), config_path.parent, now, live=live)
    for write_history in HISTORY_WRITERS:
        write_history(writer)
    return str(config_path)


def _write_config(path: Path, now: float) -> None:
    template = Template(files("console.demo").joinpath("config.toml").read_text())
    text = template.substitute(
        _schedule_fields(now),
        python=json.dumps(sys.executable),
        path=json.dumps(os.environ.get("PATH", os.defpath)),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(text)


def _schedule_fields(now: float) -> dict[str, object]:
    """Choose the cron fields for the config's template.

    The schedules fill the past day, leave an outage a few hours ago, and bring nothing due in the next six hours.
    """
    zone = host_timezone()

    def moment(hours_ago: int) -> datetime:
        return local_datetime(now - hours_ago * 3600, zone)

    def hour(hours_ago: int) -> int:
        return moment(hours_ago).hour

    def quiet_moment(preferred_hour: int, fallback_hours_ago: int) -> datetime:
        """Return the moment 7 to 16 hours ago that is in the preferred hour, or else `fallback_hours_ago` hours ago.

        That range is clear of the demo's outage, and of the hours to come.
        """
        for hours_ago in range(7, 17):
            if hour(hours_ago) == preferred_hour:
                return moment(hours_ago)
        return moment(fallback_hours_ago)

    warehouse_start = local_datetime(now - 12 * 60, zone)
    warehouse_hours = _cron_list((warehouse_start.hour + later) % 24 for later in (0, 8, 16))
    blog_start = quiet_moment(preferred_hour=8, fallback_hours_ago=9)
    blog_weekdays = _cron_list((blog_start.isoweekday() - earlier) % 7 for earlier in (0, 2, 4))
    return {
        "briefing": hour(4),
        "sync": _cron_list(map(hour, range(3, 16, 3))),
        "rollup": _cron_hour_range(hour(16), hour(3)),
        "thumbnails": _cron_hour_range(hour(16), hour(5)),
        "rotate": _cron_list(map(hour, (6, 10, 14))),
        "warehouse": f"{warehouse_start.minute} {warehouse_hours}",
        "blog": f"0 {blog_start.hour} * * {blog_weekdays}",
        "notes": quiet_moment(preferred_hour=6, fallback_hours_ago=11).hour,
        "export": quiet_moment(preferred_hour=2, fallback_hours_ago=15).hour,
        "index": hour(7),
    }


def _cron_list(numbers: Iterable[int]) -> str:
    return ",".join(map(str, sorted(numbers)))


def _cron_hour_range(first: int, last: int) -> str:
    """Write a range of hours as a cron field, in two parts if it crosses midnight."""
    if first <= last:
        return f"{first}-{last}"
    return f"0-{last},{first}-23"
