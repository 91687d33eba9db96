"""Values kept between refreshes, each behind its own lock, so that a hung file holds up only those who need it."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class CacheEntry(Generic[T]):
    """A value, and the lock that whoever uses it must hold."""

    def __init__(self, value: T) -> None:
        self.value = value
        self.lock = threading.Lock()


class Cache(Generic[T]):
    """Values by key, which threads may share. Nothing is ever dropped."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, CacheEntry[T]] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> CacheEntry[T]:
        """Return the entry for a key, making its value if there is none. Threads that race get the same entry."""
        return self._entries.get(key) or self._entries.setdefault(key, CacheEntry(make()))
