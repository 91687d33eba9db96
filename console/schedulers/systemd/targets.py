"""The services that a target starts, which do the work of a timer that names the target."""

from collections.abc import Iterator

from console.model.scheduler import TargetService
from console.schedulers.systemd.syntax import fill_specifiers, is_true, name_specifiers
from console.schedulers.systemd.units import Unit, UnitFolders

_STARTS_OTHERS = ("Wants", "Requires", "BindsTo", "Upholds")
_PACKAGED = ("/lib/", "/usr/lib/")
_BOOT_TARGETS = {"basic.target", "default.target", "graphical.target", "multi-user.target"}


def services_under(target: Unit, folders: UnitFolders) -> tuple[TargetService, ...]:
    """Return the services that a target starts, itself or through other targets. Raises OSError.

    What it merely relies on is left out: a packaged target such as network-online.target, or a daemon that boots.
    """
    services = []
    seen, targets = {target.name}, [target]
    while targets:
        names = sorted(set(_started_by(targets.pop(), folders)) - seen)
        seen.update(names)
        for unit in filter(None, map(folders.load, names)):
            if unit.name.endswith(".target") and not unit.path.startswith(_PACKAGED):
                targets.append(unit)
            elif unit.name.endswith(".service") and not (unit.masked or _stays_from_boot(unit)):
                services.append(_as_target_service(unit))
    return tuple(services)


def _started_by(target: Unit, folders: UnitFolders) -> Iterator[str]:
    specifiers = name_specifiers(target.name)
    for key in _STARTS_OTHERS:
        for value in target.values("Unit", key):
            yield from fill_specifiers(value, specifiers).split()
    yield from folders.linked_to(target.name)


def _stays_from_boot(service: Unit) -> bool:
    starts_at_boot = not _BOOT_TARGETS.isdisjoint(" ".join(service.values("Install", "WantedBy")).split())
    return starts_at_boot and _as_target_service(service).may_stay


def _as_target_service(service: Unit) -> TargetService:
    is_oneshot = service.value("Service", "Type") == "oneshot"
    may_stay = not is_oneshot or is_true(service.value("Service", "RemainAfterExit"))
    return TargetService(service.name, oneshot=is_oneshot, may_stay=may_stay)
