"""One object per distinct value, so that comparing and hashing cost a pointer."""

import threading
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class InternTable(Generic[T]):
    """A thread-safe table whose entries go when nothing else holds them."""

    def __init__(self) -> None:
        self._entries: WeakValueDictionary[object, T] = WeakValueDictionary()
        self._lock = threading.RLock()
        self.get = self._entries.get

    def add(self, key: object, candidate: T) -> T:
        """Enter `candidate`, unless another thread was first, and return the winner."""
        with self._lock:
            return self._entries.setdefault(key, candidate)
