"""The parts of a subgraph pattern, each of which searches for the ways to match a value."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from loco.errors import Declined
from loco.ir import Dialect, Node, Value, has_effects
from loco.ir import Literal as LiteralOp
from loco.ir.interfaces import CommutativeOp, Interface
from loco.rewrite.meanings import Outline
from loco.rewrite.rewriter import Rewriter
from loco.types import Array, DType

Ways: TypeAlias = Iterator[None]
"""Pauses at each way to match, while the `Search` holds that way's bindings."""
Slot: TypeAlias = "Term | tuple[Term, ...] | None"

_MAX_REPEATS = 8
_LEAST_TOLERANCE = 1e-5  # exporters print sqrt(2) with six digits


class Search:
    """The state of matching at one node.

    Attributes:
        bound: What each term has matched.
        nodes: For each matched op, the node that it is compared with, which may be on the side.
        inner: The graph's nodes that the match consists of, and whether others may read them.
        failure: How far the best try came, and what stopped it; None unless that is wanted.
    """

    def __init__(self, rewriter: Rewriter, native: Dialect, tolerance: float | None) -> None:
        self.rewriter, self.native, self.tolerance = rewriter, native, tolerance
        self.bound: dict[Term, Any] = {}
        self.nodes: dict[Term, Node] = {}
        self.inner: list[tuple[Node, bool]] = []
        self.failure: tuple[int, str] | None = None

    def fail(self, subject: Value | Node, reason: str, *parts: object) -> None:
        """Note why a try ends, if it came further than the others."""
        if self.failure is not None and len(self.bound) > self.failure[0]:
            self.failure = len(self.bound), f"{subject.label} {reason.format(*parts)}"

    def is_real(self, value: Value) -> bool:
        """Whether a value is the graph's, and not one inside an expansion."""
        return value.node.graph is self.rewriter.graph

    def number(self, value: Value) -> Array | None:
        """The data of a constant that has one element."""
        try:
            if isinstance(value, LiteralOp):
                return value.tensor.array if math.prod(value.tensor.shape) == 1 else None
            items = self.rewriter.tensor(value).items or ()
            return self.rewriter.constant(value) if len(items) == 1 else None
        except Declined:
            return None

    def rank(self, value: Value) -> int:
        """The rank of a tensor, or -1."""
        dims = getattr(self.rewriter.type_of(value), "known_dims", None)
        return -1 if dims is None else len(dims)

    def is_close(self, found: Any, wanted: Any, dtype: Any = np.float32) -> bool:
        """Whether two numbers agree, as far as the tolerance or the dtype can tell."""
        step = float(np.spacing(np.ones((), dtype))) if DType.of(dtype).is_float else 0
        tolerance = max(step, _LEAST_TOLERANCE) if self.tolerance is None else self.tolerance
        return bool(found == wanted) or (
            step > 0 and math.isclose(found, wanted, rel_tol=tolerance)
        )


class Term:
    """Matches values. One that occurs twice in a pattern matches the same value in both places.

    Attributes:
        is_shared: Whether nodes outside the match may read its value.
    """

    name: str | None = None
    is_shared = False

    @property
    def ops(self) -> tuple[type, ...]:
        """The ops that can make a value which it matches."""
        return (Node,)

    @property
    def parts(self) -> Sequence[Term]:
        """The terms that it is made of."""
        return ()

    def fits(self, outline: Outline) -> bool:
        """Whether it may match a value that has this outline."""
        return True

    def match(self, value: Any, search: Search) -> Ways:
        """Each way to match a value."""
        bound = search.bound
        if self not in bound:
            bound[self] = value
            yield from self._ways(value, search)
            del bound[self]
        elif bound[self] == value:
            yield
        elif isinstance(value, Value):
            search.fail(value, "is not the value that {} stands for elsewhere", self.name or "it")

    def _ways(self, value: Any, search: Search) -> Ways:
        raise NotImplementedError


class Parameter(Term):
    """A leaf: any value, a constant of one element, any constant, or a variadic operand."""

    def __init__(
        self, name: str, kind: Literal["any", "value", "number", "array", "values"], optional: bool
    ) -> None:
        self.name, self.kind, self.is_optional = name, kind, optional

    def _ways(self, value: Any, search: Search) -> Ways:
        if value is None or isinstance(value, tuple):
            is_list = self.kind == "values" and all(map(search.is_real, value or ()))
            if self.kind == "any" or (self.is_optional if value is None else is_list):
                yield
        elif self.kind == "number":
            if search.number(value) is not None:
                yield
            else:
                search.fail(value, "is not a single number, which {} has to be", self.name)
        elif self.kind == "array":
            if _is_fixed(value, search):
                yield
            else:
                search.fail(value, "is not a constant, which {} has to be", self.name)
        elif self.kind == "any" or search.is_real(value) or isinstance(value, LiteralOp):
            yield
        else:
            search.fail(value, "lies inside another op's expansion; lower that op first")


def _is_fixed(value: Value, search: Search) -> bool:
    try:
        return isinstance(value, LiteralOp) or search.rewriter.meanings.constant(value) is not None
    except Declined:
        return False


class Constant(Term):
    """Matches a constant that has nearly these elements, in any dtype."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def match(self, value: Any, search: Search) -> Ways:
        if not isinstance(value, Value):
            return
        wanted, found = self._array, search.number(value)
        if wanted.size != 1 and _is_fixed(value, search):
            found = search.rewriter.meanings.constant(value)
        if found is None or (wanted.size != 1 and found.shape != wanted.shape):
            search.fail(value, "is not the constant {}", wanted)
        elif all(search.is_close(a, b, found.dtype) for a, b in zip(found.flat, wanted.flat)):  # noqa: B905
            yield
        else:
            search.fail(value, "is {}, not {}", found, wanted)


class Either(Term):
    """Matches what any of its options does."""

    def __init__(self, options: Sequence[Term]) -> None:
        self._options = options

    @property
    def ops(self) -> tuple[type, ...]:
        return tuple(dict.fromkeys(op for option in self._options for op in option.ops))

    @property
    def parts(self) -> Sequence[Term]:
        return self._options

    def fits(self, outline: Outline) -> bool:
        return any(option.fits(outline) for option in self._options)

    def _ways(self, value: Any, search: Search) -> Ways:
        for option in self._options:
            yield from option.match(value, search)


class Operation(Term):
    """Matches a result of a node of an op, a family or an interface.

    Args:
        slots: For its first operand fields, in order.
        attributes: A value or a predicate for some attributes.
        index: Which of its results.
    """

    def __init__(
        self, op: type, slots: Sequence[Slot], attributes: Mapping[str, Any], index: int = 0
    ) -> None:
        self.op, self.slots, self.attributes, self.index = op, slots, attributes, index
        self._is_interface = not hasattr(op, "schema")
        self._has_numbers = any(map(_is_number, self.parts))

    @property
    def ops(self) -> tuple[type, ...]:
        return (self.op,)

    @property
    def parts(self) -> Sequence[Term]:
        flat = [part for slot in self.slots for part in (slot if type(slot) is tuple else [slot])]
        return [part for part in flat if isinstance(part, Term)]

    def fits(self, outline: Outline) -> bool:
        return any(issubclass(op, self.op) for op in outline.ops) and all(
            Node in part.ops or any(issubclass(op, part.ops) for op in outline.operand_ops)
            for part in self.parts
        )

    def repeated(self) -> Term:
        """Matches a chain of such nodes along the first operand, which may be empty."""
        chain = end = self.parts[0]
        for _ in range(_MAX_REPEATS):
            link = Operation(self.op, [chain, *self.slots[1:]], self.attributes, self.index)
            chain = Either([link, end])
        return chain

    def _ways(self, value: Any, search: Search) -> Ways:
        count = len(search.inner)
        if isinstance(value, Value) and (node := self._node_for(value, search)) is not None:
            search.nodes[self] = node
            for order in self._orders(node):
                for _ in _each(self.slots, order, search):
                    if self._has_attributes(node, search) and self._keeps_rank(node, search):
                        yield
            del search.nodes[self]
        del search.inner[count:]

    def _orders(self, node: Node) -> Sequence[Sequence[Any]]:
        """Each way to set the node's operands against the slots."""
        given = node.operands if self._is_interface else node.schema.operand_values(node)
        if len(given) < len(self.slots):
            return ()
        if isinstance(node, CommutativeOp) and len(node.operands) == 2 == len(self.slots):
            first, second = node.operands
            return [node.operands] if first is second else [node.operands, (second, first)]
        return [given]

    def _node_for(self, value: Value, search: Search) -> Node | None:
        """The node that makes a value, seen through the expansions of other dialects."""
        current: Value | None = value
        while current is not None:
            node = current.node
            if node.graph is search.rewriter.graph:
                if node in search.rewriter.frozen or node.is_random or has_effects(node):
                    break
                search.inner.append((node, self.is_shared))
            if isinstance(node, self.op) and current.index == self.index:
                if not isinstance(node, Interface) or not self._is_interface:
                    return node
                if node.is_plain(search.rewriter.analysis):
                    return node
            if not node.schema.has_expansion or node.dialect is search.native:
                break
            current = search.rewriter.meanings.of(current)
        search.fail(value, "comes from {}, not from {}", type(node).__name__, self.op.__name__)
        return None

    def _has_attributes(self, node: Node, search: Search) -> bool:
        for name, wanted in self.attributes.items():
            found = getattr(node, name)
            if callable(wanted):
                agrees = wanted(found)
            elif isinstance(wanted, float) and isinstance(found, float):
                agrees = search.is_close(found, wanted)
            elif name in ("axis", "axes") and found != wanted and None not in (found, wanted):
                rank = search.rank(node.operands[0])
                agrees = rank > 0 and set(np.ravel(found) % rank) == set(np.ravel(wanted) % rank)
            else:
                agrees = found == wanted
            if not agrees:
                search.fail(node, "has {}={!r}, where {!r} is wanted", name, found, wanted)
                return False
        return True

    def _keeps_rank(self, node: Node, search: Search) -> bool:
        """A number with more axes than the other operand would broadcast it."""
        if not self._has_numbers or len(node.operands) != 2:
            return True
        number, other = node.operands[:: 1 if search.number(node.operands[0]) is not None else -1]
        if isinstance(number, LiteralOp) and not number.tensor.shape:
            return True
        if search.rank(number) <= max(search.rank(other), 0):
            return True
        search.fail(number, "has more axes than {}", other.label)
        return False


def _is_number(term: Term) -> bool:
    return isinstance(term, Constant) or (isinstance(term, Parameter) and term.kind == "number")


def _each(slots: Sequence[Slot], given: Sequence[Any], search: Search, start: int = 0) -> Ways:
    """Each way to match all the slots from `start` on."""
    if not slots:
        return iter([None])
    slot, operand = slots[start], given[start]
    if isinstance(slot, Term):
        ways = slot.match(operand, search)
    elif slot is not None and type(operand) is tuple and len(operand) == len(slot):
        ways = _each(slot, operand, search)
    else:
        ways = iter([None] if slot is None and operand is None else [])
    if start + 1 == len(slots):
        return ways
    return (None for _ in ways for _ in _each(slots, given, search, start + 1))
