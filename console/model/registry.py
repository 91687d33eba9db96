"""Looking up a class by name, and importing it only when it is first used."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any, Generic, TypeVar

from console.model.errors import RunrollError

T = TypeVar("T")


class UnknownNameError(RunrollError):
    """A registry was asked for a name that it does not have."""


class Registry(Generic[T]):
    """The implementations of one protocol by name, each given as `module:Class`."""

    def __init__(self, noun: str, paths: Mapping[str, str]) -> None:
        """`noun` says what they are, for error messages. Each path is `module:name`."""
        self.noun = noun
        self.paths = dict(paths)

    def __iter__(self) -> Iterator[str]:
        """Yield the names, in the order in which they were listed."""
        return iter(self.paths)

    def __contains__(self, name: object) -> bool:
        return name in self.paths

    def load(self, name: str) -> T:
        """Import and return the implementation with this name. Raises UnknownNameError if there is none."""
        if name not in self.paths:
            raise UnknownNameError(f"there is no {self.noun} called {name}; there are {', '.join(self.paths)}")
        implementation: T = _import(self.paths[name])
        return implementation


@cache
def _import(path: str) -> Any:
    """Return what `module:name` refers to. Cached, since each rule is asked for again for every job."""
    module, _, attribute = path.partition(":")
    return getattr(import_module(module), attribute)
