"""Patterns, and the worklist that applies them."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from loco.errors import Declined, GraphError, LocoError
from loco.inference import ShapeInferenceRule
from loco.inference.queries import answered_by
from loco.ir import Graph, Handle, Node, Value, enclosing_graphs, has_effects
from loco.ir.interfaces import ElementwiseOp
from loco.ir.schema import options_of
from loco.rewrite.errors import RewriteError
from loco.rewrite.meanings import Outline
from loco.rewrite.phases import Pass
from loco.rewrite.rewriter import Rewriter
from loco.rewrite.subgraphs import SubgraphPattern
from loco.rewrite.terms import Search

Replacement: TypeAlias = Value | Handle | Sequence[Value | Handle | None] | None
"""What takes the place of a node's result, or of each of its results; None leaves the node."""

Pattern: TypeAlias = Callable[[Any, Rewriter], Replacement] | SubgraphPattern
"""What `loco.passes.matches` makes, or `def pattern(node: SomeOp, rewriter: Rewriter)`.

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
        self._natives = {p.native for p, _ in self._patterns if isinstance(p, SubgraphPattern)}
        self._by_class: dict[tuple[type[Node], type[Node]], list[Pattern]] = {}
        self._by_outline: dict[tuple[type[Node], Outline], list[Pattern]] = {}

    @property
    def name(self) -> str:
        return self._name

    @property
    def patterns(self) -> list[Pattern]:
        """What it applies, in order."""
        return [pattern for pattern, _ in self._patterns]

    def rewrite(self, rewriter: Rewriter) -> bool:
        with answered_by(rewriter.root, rewriter.type_of):
            return self._rewrite_graph(rewriter.root, rewriter)

    def _may_match(self, cls: type[Node]) -> bool:
        is_seen_through = bool(self._natives) and cls.schema.has_expansion
        is_offered = any(issubclass(cls, classes) for _, classes in self._patterns)
        return is_offered or is_seen_through or bool(cls.schema.region_names)

    def _patterns_for(self, node: Node, rewriter: Rewriter) -> list[Pattern]:
        cls = meant = type(node)
        if self._natives and node.schema.has_expansion and node.dialect not in self._natives:
            meant = _meant(node, rewriter)
        if (cls, meant) not in self._by_class:
            self._by_class[cls, meant] = [
                pattern
                for pattern, classes in self._patterns
                if issubclass(cls, classes)
                or (isinstance(pattern, SubgraphPattern) and issubclass(meant, classes))
            ]
        patterns = self._by_class[cls, meant]
        if not patterns or not self._natives:
            return patterns
        key = meant, (outline := rewriter.meanings.outline(node, self._natives))
        if key not in self._by_outline:
            self._by_outline[key] = [
                p for p in patterns if not isinstance(p, SubgraphPattern) or p.fits(outline)
            ]
        return self._by_outline[key]

    def _rewrite_graph(self, graph: Graph, rewriter: Rewriter) -> bool:
        budget = _MIN_BUDGET + _MAX_REWRITES_PER_NODE * len(graph)
        changed = False
        for node in rewriter.sweep(graph, self._may_match):
            for pattern in self._patterns_for(node, rewriter):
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


def why_not(pattern: Pattern, node: Node, *rules: ShapeInferenceRule) -> str | None:
    """Why a pattern would not rewrite a node, or None if it would. The graph stays as it is."""
    if node.graph is None:
        raise GraphError(f"{node} is not in a graph")
    *_, root = enclosing_graphs(graph := node.graph)
    rewriter, search = Rewriter(root, rules), None
    rewriter.graph = graph
    reason = "has effects, or cannot run"
    if isinstance(pattern, SubgraphPattern):
        search = pattern.search(rewriter)
        search.failure = -1, f"{node.label} does not match"
    elif not isinstance(node, classes := _classes_of(pattern)):
        return f"{node.label} is no {' or '.join(cls.__name__ for cls in classes)}"
    with answered_by(root, rewriter.type_of):
        calls = _calls(pattern, node, rewriter, search)
        for call in calls:
            added: dict[Node, None] = {}
            try:
                answer = _answer(call, rewriter, added)
            finally:
                graph.remove(*added)
            if not _keeps(answer, node):
                return None
            reason = f"declined: {answer}" if isinstance(answer, Declined) else "returned None"
            search = None
    return search.failure[1] if search and search.failure else f"{_name_of(pattern)} {reason}"


def _meant(node: Node, rewriter: Rewriter) -> type[Node]:
    """The op that a node stands for. One that only moves sizes is not worth expanding."""
    is_known = node.results and getattr(rewriter.type_of(node.results[0]), "items", None)
    is_move = is_known and not isinstance(node, ElementwiseOp)
    return type(node) if is_move else rewriter.meanings.likely_op_of(node)


def _calls(
    pattern: Pattern, node: Node, rewriter: Rewriter, search: Search | None = None
) -> Iterator[Callable[[], object]]:
    """For each way in which a pattern may apply to a node, a call that gives its answer."""
    if isinstance(pattern, SubgraphPattern):
        search = search or pattern.search(rewriter)
        for form in pattern.matches(node, search):
            if not rewriter.analysis.is_faulty(node):
                yield functools.partial(pattern.replacements, search, form)
    elif not has_effects(node) and not rewriter.analysis.is_faulty(node):
        yield functools.partial(pattern, node, rewriter)


def _attempt(pattern: Pattern, node: Node, graph: Graph, rewriter: Rewriter) -> list[Node] | None:
    """Apply a pattern, and return the nodes that deserve another look if it matched."""
    for call in _calls(pattern, node, rewriter):
        added: dict[Node, None] = {}
        try:
            answer = _answer(call, rewriter, added)
            if not _keeps(answer, node):
                return [*added, *_replace(node, answer, rewriter, added)]
        except Exception as error:
            reason = error if isinstance(error, LocoError) else f"{type(error).__name__}: {error}"
            place = f"{node.location}: " if node.location else ""
            raise RewriteError(f"{place}{node}: {_name_of(pattern)} failed: {reason}") from error
        finally:
            for extra in reversed(added):
                if extra.graph is graph and not rewriter.rewiring(graph).is_used(extra):
                    graph.remove(extra)
    return None


def _keeps(answer: object, node: Node) -> bool:
    """Whether an answer leaves the node as it is."""
    is_own = answer is node or (isinstance(answer, Handle) and answer.value in node.results)
    return answer is None or is_own or isinstance(answer, Declined)


def _replace(node: Node, answer: object, rewriter: Rewriter, added: Iterable[Node]) -> list[Node]:
    """Put an answer in, and return the users of what it has replaced."""
    if error := rewriter.analysis.error_in(added):
        raise RewriteError(f"the replacement is inconsistent: {error}")
    graph = rewriter.graph
    if isinstance(answer, Mapping):
        users = [user for value in answer for user in graph.users(value)]
        rewriter.replace_values(answer)
    else:
        users = graph.users(node)
        rewriter.replace(node, _as_values(answer))
    return users


def _answer(call: Callable[[], object], rewriter: Rewriter, added: dict[Node, None]) -> object:
    """The pattern's answer, or its `Declined`. The nodes that it makes go in `added`."""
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
        answer = rewriter.attempt(call)
    except Declined as refusal:
        answer = refusal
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
    if isinstance(pattern, SubgraphPattern):
        return pattern.ops
    try:
        first = next(iter(inspect.signature(pattern).parameters))
        classes = options_of(typing.get_type_hints(getattr(pattern, "func", pattern))[first])
    except (KeyError, NameError, StopIteration, TypeError):
        classes = ()
    if not classes or not all(isinstance(c, type) and issubclass(c, Node) for c in classes):
        raise RewriteError(
            f"{_name_of(pattern)} must be a function whose first parameter is annotated with an op"
        )
    return classes


def _name_of(pattern: Pattern) -> str:
    return getattr(getattr(pattern, "func", pattern), "__name__", repr(pattern))
