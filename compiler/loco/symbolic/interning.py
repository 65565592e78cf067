"""One object per distinct value, so that comparing and hashing cost a pointer."""

import threading
import weakref
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class _Entry(weakref.ref[Any]):
    __slots__ = ("key",)
    key: object


class InternTable(Generic[T]):
    """A thread-safe table whose entries go when nothing else holds them.

    `WeakValueDictionary` does the same at three times the cost, most of it in raising KeyError.
    """

    def __init__(self) -> None:
        self._entries: dict[object, _Entry] = {}
        self._lock = threading.RLock()
        # A callback written in Python could swallow a Ctrl-C, so `add` clears these away.
        self._dead: list[_Entry] = []

    def get(self, key: object) -> T | None:
        """The object for a key, if one is alive."""
        entry = self._entries.get(key)
        return None if entry is None else entry()

    def add(self, key: object, candidate: T) -> T:
        """Enter `candidate`, unless another thread was first, and return the winner."""
        entry = _Entry(candidate, self._dead.append)
        entry.key = key
        with self._lock:
            while self._dead:
                dead = self._dead.pop()
                if self._entries.get(dead.key) is dead:
                    del self._entries[dead.key]
            rival = self._entries.setdefault(key, entry)
            winner: T | None = rival()
            if winner is None:
                self._entries[key] = entry
        return candidate if winner is None else winner
