"""Patterns, and the worklist that applies them."""

import inspect
import typing
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from loco.errors import Declined, LocoError
from loco.inference.queries import answered_by
from loco.ir import Graph, Handle, Node, Value, has_effects
from loco.ir.schema import options_of
from loco.rewrite.errors import RewriteError
from loco.rewrite.phases import Pass
from loco.rewrite.rewriter import Rewriter

Replacement: TypeAlias = Value | Handle | Sequence[Value | Handle | None] | None
"""What takes the place of a node's result, or of each of its results; None leaves the node."""

Pattern: TypeAlias = Callable[[Any, Rewriter], Replacement]
"""`def pattern(node: SomeOp, rewriter: Rewriter) -> Replacement`.

The annotation of `node` picks the op, family or union of those that it is offered. It may add
nodes, and must not edit any. If it returns None or declines, the nodes that it added are removed.
"""

_MAX_REWRITES_PER_NODE = 32
_MIN_BUDGET = 1000


class PatternPass(Pass):
    """Applies patterns to every node, operands first, and again around each change.

    It works inside regions too. Inputs, outputs and nodes with effects are never offered. Of two
    patterns that match a node, the earlier one wins.
    """

    keeps_values = True

    def __init__(self, name: str, patterns: Iterable[Pattern]) -> None:
        self._name = name
        self._patterns = [(pattern, _classes_of(pattern)) for pattern in patterns]
        self._by_class: dict[type[Node], list[Pattern]] = {}

    @property
    def name(self) -> str:
        return self._name

    def rewrite(self, rewriter: Rewriter) -> bool:
        with answered_by(rewriter.root, rewriter.type_of):
            return self._rewrite_graph(rewriter.root, rewriter)

    def _patterns_for(self, cls: type[Node]) -> list[Pattern]:
        if cls not in self._by_class:
            self._by_class[cls] = [p for p, classes in self._patterns if issubclass(cls, classes)]
        return self._by_class[cls]

    def _rewrite_graph(self, graph: Graph, rewriter: Rewriter) -> bool:
        budget = _MIN_BUDGET + _MAX_REWRITES_PER_NODE * len(graph)
        changed = False
        for node in rewriter.sweep(graph):
            for pattern in self._patterns_for(type(node)):
                touched = _attempt(pattern, node, graph, rewriter)
                if touched is not None:
                    changed, budget = True, budget - 1
                    if not budget:
                        raise RewriteError(
                            f"{self.name} never settles: {_name_of(pattern)} still matches {node}"
                        )
                    rewriter.rewiring(graph).revisit(touched)
                    break
            else:
                for region in node.regions:
                    changed |= self._rewrite_graph(region, rewriter)
        return changed


def _attempt(pattern: Pattern, node: Node, graph: Graph, rewriter: Rewriter) -> list[Node] | None:
    """Apply a pattern, and return the nodes that deserve another look if it matched."""
    if has_effects(node) or rewriter.analysis.is_faulty(node):
        return None
    added: dict[Node, None] = {}
    try:
        answer = _call(pattern, node, rewriter, added)
        if (
            answer is None
            or answer is node
            or (isinstance(answer, Handle) and answer.value in node.results)
        ):
            return None
        if error := rewriter.analysis.error_in(added):
            raise RewriteError(f"the replacement is inconsistent: {error}")
        users = graph.users(node)
        rewriter.replace(node, _as_values(answer))
        return [*added, *users]
    except Exception as error:
        reason = error if isinstance(error, LocoError) else f"{type(error).__name__}: {error}"
        place = f"{node.location}: " if node.location else ""
        raise RewriteError(f"{place}{node}: {_name_of(pattern)} failed: {reason}") from error
    finally:
        for extra in reversed(added):
            if extra.graph is graph and not rewriter.rewiring(graph).is_used(extra):
                graph.remove(extra)


def _call(pattern: Pattern, node: Node, rewriter: Rewriter, added: dict[Node, None]) -> object:
    """The pattern's answer. The nodes that it makes go in `added`."""
    graph = rewriter.graph

    def observe(touched: Node | None) -> None:
        if touched is not None and len(graph) > size + len(added):
            added[touched] = None
        elif touched not in added:
            edited.append(touched)

    size = len(graph)
    edited: list[Node | None] = []
    graph.observers.append(observe)
    try:
        with rewriter.attempt():
            answer = pattern(node, rewriter)
    except Declined:
        answer = None
    finally:
        graph.observers.remove(observe)
    if edited:
        raise RewriteError("a pattern may add nodes, but must not edit or remove any")
    return answer


def _as_values(answer: object) -> Sequence[Value | Handle | None]:
    if isinstance(answer, Node):
        return answer.results
    if isinstance(answer, Value | Handle):
        return [answer]
    if not isinstance(answer, list | tuple):
        raise RewriteError(f"it returned {answer!r}, where a value or None is needed")
    return answer


def _classes_of(pattern: Pattern) -> tuple[type, ...]:
    try:
        first = next(iter(inspect.signature(pattern).parameters))
        classes = options_of(typing.get_type_hints(pattern)[first])
    except (KeyError, NameError, StopIteration, TypeError):
        classes = ()
    if not classes or not all(isinstance(c, type) and issubclass(c, Node) for c in classes):
        raise RewriteError(
            f"{_name_of(pattern)} must be a function whose first parameter is annotated with an op"
        )
    return classes


def _name_of(pattern: Pattern) -> str:
    return getattr(pattern, "__name__", repr(pattern))
