"""The [hosts] tables, and the hosts that `--host` names."""

from collections.abc import Sequence

from msgspec.structs import replace

from console.config import values
from console.config.tables import Converter, NestedMistakesError, check_table, one_or_many
from console.model.config import Config
from console.model.errors import UsageError
from console.model.hosts import Host

NAME_RULE = "a host's name has up to 100 letters, digits and . _ - @ +, and starts with a letter or digit"


def _destination(value: object) -> str:
    """Accept what ssh would take for a destination, and never for an option."""
    destination = values.text(value)
    is_one_word = destination.isprintable() and len(destination.split()) == 1
    if not is_one_word or destination.startswith("-"):
        raise ValueError('write it like "ops@10.0.0.7" or "ssh://ops@db1:2222"; options go in your ssh config')
    return destination.strip()


HOST_KEYS: dict[str, Converter] = {
    "ssh": _destination,
    "command": values.text,
    "tags": one_or_many(values.tag),
    "readonly": values.flag,
}


def hosts(value: object) -> tuple[Host, ...]:
    """Convert all the [hosts.NAME] tables."""
    if not isinstance(value, dict):
        raise ValueError("each host is a table, like [hosts.web1]")
    mistakes: list[str] = []
    converted = []
    for name, table in value.items():
        if not values.NAME.fullmatch(name):
            mistakes.append(f".{name}: {NAME_RULE}")
        settings = check_table(table, HOST_KEYS, mistakes, f".{name}.")
        if isinstance(table, dict) and any(isinstance(inner, dict) for inner in table.values()):
            mistakes.append(f'.{name}: a name with dots needs quotes, like [hosts."web1.example.com"]')
        converted.append(Host(name, **{"ssh": name, **settings}))
    if mistakes:
        raise NestedMistakesError(mistakes)
    return tuple(converted)


def with_hosts(config: Config, names: Sequence[str]) -> Config:
    """Return a config whose hosts are those that `--host` names, each with the settings of its table if it has one."""
    tables = {host.name: host for host in config.hosts}
    for name in names:
        if not values.NAME.fullmatch(name):
            raise UsageError(f"--host {name}: {NAME_RULE}")
    chosen = (tables.get(name, Host(name, name, has_table=False)) for name in dict.fromkeys(names))
    return replace(config, hosts=tuple(chosen))
