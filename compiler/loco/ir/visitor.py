"""Dispatch on the class of a node."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from loco.errors import RuleError
from loco.ir.dialect import Dialect
from loco.ir.node import Node

R = TypeVar("R")


class Visitor(Generic[R]):
    """Calls `visit_NAME` for the first class `NAME` in a node's MRO that has such a method.

    `class Mine(Visitor[int], dialect=MY_DIALECT)` restricts it to one dialect. A method whose
    name matches no op or family fails when the class is made.
    """

    dialects: ClassVar[tuple[Dialect, ...]] = ()
    _methods: ClassVar[dict[type, Callable[..., Any] | None]] = {}

    def __init_subclass__(cls, dialect: Dialect | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        inherited = [d for base in cls.__bases__ for d in getattr(base, "dialects", ())]
        cls.dialects = tuple(dict.fromkeys([*inherited, *filter(None, [dialect])]))
        cls._methods = {}
        visited = [name.removeprefix("visit_") for name in vars(cls) if name.startswith("visit_")]
        known = {"Node", "Op"}
        for source in cls.dialects or Dialect.by_name.values():
            known.update(source.ops, source.families)
        for name in visited:
            if name not in known:
                guess = difflib.get_close_matches(name, sorted(known), 1)
                hint = f"; did you mean visit_{guess[0]}?" if guess else ""
                raise RuleError(f"{cls.__name__}.visit_{name} matches no op{hint}")

    @classmethod
    def method_for(cls, node_class: type[Node]) -> Callable[..., R] | None:
        """The function that handles a node class, if there is one."""
        if node_class not in cls._methods:
            cls._methods[node_class] = cls._find_method(node_class)
        return cls._methods[node_class]

    @classmethod
    def _find_method(cls, node_class: type[Node]) -> Callable[..., R] | None:
        for base in node_class.__mro__:
            method: Callable[..., R] | None = getattr(cls, f"visit_{base.__name__}", None)
            if method and cls.recognize(getattr(base, "dialect", node_class.dialect)):
                return method
        return None

    @classmethod
    def recognize(cls, dialect: Dialect) -> bool:
        """Whether the visitor is meant for nodes of this dialect."""
        return not cls.dialects or dialect in cls.dialects

    def visit(self, node: Node, *arguments: Any) -> R:
        """Call the node's method, or else `fallback`."""
        method = self.method_for(type(node))
        return self.fallback(node, *arguments) if method is None else method(self, node, *arguments)

    def fallback(self, node: Node, *arguments: Any) -> R:
        """Handle a node that has no method."""
        raise RuleError(f"{type(self).__name__} has no method for {node}")
