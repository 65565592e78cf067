"""What a back end takes, and a report on what it cannot."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import attrs

from loco.errors import GraphError
from loco.inference import Analysis, ShapeInferenceRule, type_of
from loco.inference.queries import answered_by
from loco.ir import Graph, Literal, Node, Pull, Push, walk
from loco.passes.lowering import lower
from loco.types import DType

_MAX_NAMED = 3


class _Entry(NamedTuple):
    op: type
    dtypes: Collection[DType] | None
    attributes: dict[str, Any]


class Target:
    """The ops that a back end takes. It serves as `supported`, for `lower` and `partition`.

    Args:
        ops: Ops, families or interfaces that it takes with any attributes.
        dtypes: Those that its results and its first operands may have; by default any.
    """

    def __init__(self, ops: Iterable[type] = (), dtypes: Collection[DType] | None = None) -> None:
        self._dtypes = dtypes
        self._entries = [_Entry(op, dtypes, {}) for op in ops]

    def allow(self, op: type, dtypes: Collection[DType] | None = None, **attributes: Any) -> None:
        """Also take an op whose attributes are these values, or meet these predicates."""
        if unknown := [name for name in attributes if not hasattr(op, name)]:
            raise GraphError(f"{op.__name__} has no attribute {unknown[0]!r}")
        self._entries.append(_Entry(op, self._dtypes if dtypes is None else dtypes, attributes))

    def objection(self, node: Node) -> str | None:
        """Why it does not take a node, or None if it does."""
        if isinstance(node, (Literal, Pull, Push)):
            return None
        found = [_objection(entry, node) for entry in self._entries if isinstance(node, entry.op)]
        return None if None in found else found[0] if found else "the target lacks the op"

    def __call__(self, node: Node) -> bool:
        return self.objection(node) is None


def _objection(entry: _Entry, node: Node) -> str | None:
    for name, wanted in entry.attributes.items():
        found = getattr(node, name)
        if not (wanted(found) if callable(wanted) else found == wanted):
            return f"the target lacks {name}={found!r}"
    for value in (*node.operands[:1], *node.results) if entry.dtypes is not None else ():
        dtype = getattr(type_of(value), "dtype", None)
        if dtype not in (entry.dtypes or ()):
            return f"the target lacks it for {dtype or 'an unknown dtype'}"
    return None


@attrs.frozen
class Obstacle:
    """Nodes of one op that a target cannot take, for one reason."""

    op: str
    reason: str
    nodes: list[Node]

    def __str__(self) -> str:
        names = [node.title for node in self.nodes[:_MAX_NAMED]]
        more = ["..."] * (len(self.nodes) > _MAX_NAMED)
        return f"{self.op} ({len(self.nodes)}): {self.reason}: {', '.join(names + more)}"


def legality(
    graph: Graph, supported: Callable[[Node], bool], *rules: ShapeInferenceRule
) -> list[Obstacle]:
    """What a target still cannot take once a copy of the graph is lowered, the commonest first.

    A `Target` tells whether the op, a dtype or an attribute is at fault.
    """
    lowered = graph.clone()
    lower(lowered, supported, *rules)
    groups: dict[tuple[str, str], list[Node]] = {}
    with answered_by(lowered, Analysis(lowered, *rules).type_of):
        for node in walk(lowered):
            if not isinstance(node, (Literal, Pull, Push)) and not supported(node):
                reason = supported.objection(node) if isinstance(supported, Target) else None
                name = getattr(node, "op_type", f"{node.dialect.name}.{type(node).__name__}")
                groups.setdefault((name, reason or "it is not supported"), []).append(node)
    obstacles = [Obstacle(name, reason, nodes) for (name, reason), nodes in groups.items()]
    return sorted(obstacles, key=lambda obstacle: -len(obstacle.nodes))
