"""A timer and a service for a wrapped job."""

import re
from collections.abc import Iterator
from datetime import UTC
from zoneinfo import ZoneInfo

from console.model.scheduler import GeneratedFile, GeneratedFiles
from console.schedule.cron import cron_fields
from console.schedule.oncalendar import oncalendar_fields
from console.schedule.schedule import ONCALENDAR, REBOOT
from console.schedulers.machine import Machine
from console.schedulers.wrapped_job import Call, WrappedJob, as_cron, interval_of

_WEEKDAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")


def write_units(launch: WrappedJob, machine: Machine) -> GeneratedFiles:
    name = "runroll-" + re.sub("[@+]", "_", launch.job)
    folder = "/etc/systemd/system" if launch.system else f"{launch.home}/.config/systemd/user"
    timer = _unit(
        Unit=[f"Description=Schedule of {launch.job}"],
        Timer=[
            *(line for expression in launch.schedule for line in _triggers(expression, launch, machine)),
            "AccuracySec=1s",
            f"Persistent={'true' if launch.catches_up else 'false'}",
        ],
        Install=["WantedBy=timers.target"],
    )
    online = ["Wants=network-online.target", "After=network-online.target"] if launch.system else []
    service = _unit(Unit=[f"Description={launch.job}, run by runroll", *online], Service=_service(launch.run, launch))
    boot = _unit(
        Unit=["Description=Catch up on jobs that were missed while the host was off", *online],
        Service=_service(launch.catchup, launch, "exec"),  # a oneshot would hold up the boot until it had finished
        Install=[f"WantedBy={'multi-user' if launch.system else 'default'}.target"],
    )
    catchup = f"runroll-catchup-{re.sub('[^A-Za-z0-9_.-]', '_', launch.user)}" if launch.system else "runroll-catchup"
    files = (
        GeneratedFile("timer", f"{folder}/{name}.timer", timer),
        GeneratedFile("service", f"{folder}/{name}.service", service),
        GeneratedFile("boot", f"{folder}/{catchup}.service", boot),
    )
    systemctl = "systemctl" if launch.system else "systemctl --user"
    install = [
        f"{systemctl} daemon-reload",
        f"{systemctl} enable --now {name}.timer",
        f"{systemctl} enable {catchup}.service",
    ]
    if not launch.system:
        install.append(f"loginctl enable-linger {launch.user}")
    return GeneratedFiles(files, f"systemd:{name}.timer", tuple(install))


def _unit(**sections: list[str]) -> str:
    return "\n".join(f"[{name}]\n" + "".join(f"{line}\n" for line in lines) for name, lines in sections.items())


def _service(call: Call, launch: WrappedJob, kind: str = "oneshot") -> list[str]:
    return [
        f"Type={kind}",
        *([f"User={_quote(launch.user)}"] if launch.system else []),
        *(f"Environment={_quote(f'{name}={value}')}" for name, value in call.env.items()),
        "ExecStart=" + " ".join((_quote(call.argv[0]), *(_quote(word.replace("$", "$$")) for word in call.argv[1:]))),
    ]


def _quote(word: str) -> str:
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w@%+=:,./$-]+", word):
        return word
    escaped = re.sub(r"[\x00-\x1f\x7f]", lambda char: f"\\x{ord(char[0]):02x}", re.sub(r'["\\]', r"\\\g<0>", word))
    return f'"{escaped}"'


def _triggers(expression: str, launch: WrappedJob, machine: Machine) -> Iterator[str]:
    zone = "" if launch.timezone == machine.timezone else f" {launch.timezone}"
    if expression == REBOOT:
        yield "OnStartupSec=1s"
    elif interval := interval_of(expression):
        yield "OnActiveSec=1s"  # an interval alone would wait for ever for a first run
        yield f"{'OnUnitInactiveSec' if interval[1] else 'OnUnitActiveSec'}={interval[0]}s"
    elif expression.lower().startswith(ONCALENDAR):
        text = " ".join(expression[len(ONCALENDAR) :].split())
        has_zone = oncalendar_fields(text, UTC)[1] is oncalendar_fields(text, ZoneInfo("Etc/GMT+1"))[1]
        yield f"OnCalendar={text}{'' if has_zone else zone}"
    else:
        yield from (f"OnCalendar={text}{zone}" for text in _from_cron(as_cron(expression, launch.timezone)[0]))


def _from_cron(cron: str) -> list[str]:
    """Where cron takes either the date or the weekday, systemd needs a line for each."""
    minutes, hours, days, months, weekdays = cron_fields(cron)
    time = f"{_values(hours, range(24))}:{_values(minutes, range(60))}:00"
    month, day = _values(months, range(1, 13)), _values(days, range(1, 32))
    names = (
        "" if len(weekdays) == 7 else ",".join(_WEEKDAYS[day % 7] for day in range(1, 8) if day % 7 in weekdays) + " "
    )
    if any(field.startswith("*") for field in cron.split()[2::2]):
        return [f"{names}*-{month}-{day} {time}"]
    if not names or day == "*":
        return [f"*-{month}-* {time}"]
    return [f"*-{month}-{day} {time}", f"{names}*-{month}-* {time}"]


def _values(values: frozenset[int], whole: range) -> str:
    first, *rest = ordered = sorted(values)
    if ordered == list(whole):
        return "*"
    if len(ordered) > 3 and ordered == list(range(first, whole.stop, rest[0] - first)) and rest[0] - first > 1:
        return f"{first:02}/{rest[0] - first}"
    if len(ordered) > 2 and ordered == list(range(first, ordered[-1] + 1)):
        return f"{first:02}..{ordered[-1]:02}"
    return ",".join(f"{value:02}" for value in ordered)
