"""Values kept between refreshes, each behind its own lock, so that a hung file holds up only those who need it."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class CacheEntry(Generic[T]):
    def __init__(self, value: T) -> None:
        self.value = value
        self.lock = threading.Lock()


class Cache(Generic[T]):
    def __init__(self) -> None:
        self._slots: dict[Hashable, CacheEntry[T]] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> CacheEntry[T]:
        return self._slots.get(key) or self._slots.setdefault(key, CacheEntry(make()))
