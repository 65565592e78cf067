"""Dialects: named sets of node classes."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from loco.errors import GraphError

if TYPE_CHECKING:
    from loco.ir.node import Node

T = TypeVar("T")


class Dialect:
    """A named set of node classes. `@op(dialect)` adds a class to it.

    Attributes:
        ops: The classes that can be instantiated, by name.
        families: The abstract classes that ops share fields and rules through, by name.
    """

    by_name: ClassVar[dict[str, Dialect]] = {}
    """The dialect of each name. Only its own module may replace one, as a notebook does."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.module: str | None = sys._getframe(1).f_globals.get("__name__")
        if (other := Dialect.by_name.get(name)) is not None and other.module != self.module:
            raise GraphError(
                f"{other.module} already has a dialect called {name!r}: add your ops to that one, "
                "or pick another name"
            )
        self.ops: dict[str, type[Node]] = {}
        self.families: dict[str, type[Node]] = {}
        self._services: dict[type, Any] = {}
        Dialect.by_name[name] = self

    def provide(self, kind: type[T], service: T) -> None:
        """Attach a service, such as the dialect's shape rule, under the type that it serves as."""
        self._services[kind] = service

    def service(self, kind: type[T]) -> T | None:
        """The service that was provided for `kind`, if any."""
        return self._services.get(kind)

    def __repr__(self) -> str:
        return f"Dialect({self.name!r})"
