"""Replaces nodes by their expansions, in one pass that rebuilds a graph in place."""

import contextlib
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeGuard

from loco.dialects.canonical.base import CANONICAL
from loco.dialects.canonical.builder.builder import Builder
from loco.dialects.canonical.builder.scope import Scope
from loco.dialects.canonical.complex_numbers import AsReal
from loco.dialects.canonical.creation import ConstGen
from loco.dialects.canonical.sequences import Pack, Unpack
from loco.errors import Declined, ShapeError
from loco.inference.engine import Engine
from loco.inference.queries import answered_by
from loco.ir import Graph, Literal, Node, Pull, Push, Value, copy_node, has_effects, walk
from loco.ir.checks import checked_operands
from loco.ir.interfaces import BranchOp
from loco.ir.node import set_slot
from loco.symbolic import Expr
from loco.types import UNKNOWN, TensorType, Type

Results = Sequence[Value | None]
Wanted = Container[Value] | None
"""The results of a node that are read. None stands for all."""


class _Template:
    """What was added for one node, to be copied for others of its key.

    Attributes:
        formulas: The results' types, if those hold every element, so that no node is needed.
    """

    def __init__(self, node: Node, added: list[Value], results: Results) -> None:
        self.operands, self.results, self._added = node.operands, results, added
        self.formulas: list[TensorType] | None = None
        self._nodes: list[Node] | None = None

    def nodes(self, shared: Container[Value]) -> list[Node] | None:
        """Those that a copy needs. None if they rest on more than the operands' types."""
        if self._nodes is None:
            nodes, needed = [], {value for value in self.results if value is not None}
            for node in reversed(dict.fromkeys(value.node for value in self._added)):
                if isinstance(node, Unpack | AsReal) or has_effects(node):
                    return None  # the first two vanish, or not, by what made their operand
                if not needed.isdisjoint(node.results) and node.results[0] not in shared:
                    needed = needed.difference(node.results).union(node.operands)
                    nodes.append(node)
            if not all(value in shared or value in self.operands for value in needed):
                return None
            self._nodes = nodes[::-1]
        return self._nodes


class Lowering:
    """Expands what is not `supported`, which by default is whatever is not canonical.

    Each node is expanded under the facts stated before it, as in a sweep of inference, so its
    expansion states again whatever it requires.

    Attributes:
        has_changed: Whether any node was replaced.
        refusals: For each op of which a node could not be expanded, why not.
    """

    def __init__(self, engine: Engine, supported: Callable[[Node], bool] | None) -> None:
        self._engine, self._supported = engine, supported
        self.has_changed = False
        self.refusals: dict[type[Node], str] = {}

    def rebuild(self, graph: Graph) -> None:
        """Lower a graph, or a region whose inputs have types. After an error it is still whole."""
        builder = Builder.__new__(Builder)
        builder._start(self._engine, Scope(graph), lower=self)
        interface, location = [*graph.inputs, *graph.outputs], graph.location
        new = {value: value for node in graph.nodes for value in node.operands}
        used = new.keys()
        idle = [v for node in graph.nodes if used.isdisjoint(node.results) for v in node.results]
        new.update(zip(idle, idle, strict=True))
        pending, latest = list(graph.release()[::-1]), new.__getitem__
        try:
            while pending:
                node = pending[-1]
                graph.location = node.location
                results = self.place(builder, node, new, latest)
                pending.pop()
                for old, value in zip(node.results, results):  # noqa: B905 - 0.2 µs
                    if value is not None and value is not old:
                        new[old] = value
                        _inherit(old, value)
        finally:
            graph.location = location
            for node in reversed(pending):
                if node.graph is None:
                    node.schema.rewire(node, lambda value: new.get(value, value))
                    graph.load(node)
            ends = [new.get(end, end).node for end in interface]
            live = _needed(graph, {*ends, *[new[value].node for value in idle]})
            if len(live) < len(graph):
                graph.release()
                for node in live:
                    graph.load(node)
            graph.reorder(ends)

    def place(
        self,
        builder: Any,
        node: Node,
        wanted: Wanted,
        latest: Callable[[Value], Value] | None = None,
    ) -> Results:
        """Add a node that is in no graph, or what it stands for, where the builder is.

        Args:
            latest: For a node of the old graph, the value that has replaced each operand.
        """
        schema = node.schema
        if latest is None:
            set_slot(node, "operands", checked_operands(builder._scope.graph, node))
        elif schema.has_expansion and self._supported is None:  # most nodes are spared rewiring
            results = self._recalled(builder, node, tuple(map(latest, node.operands)), wanted)
            if results is not None:
                return results
        if latest is not None:
            schema.rewire(node, latest)
        if schema.has_expansion:
            if not self._is_supported(builder, node):
                try:
                    results = self._recalled(builder, node, node.operands, wanted)
                    results = results or self._expanded(builder, node, wanted)
                except (Declined, ShapeError) as error:  # its own rule has the last word
                    self.refusals.setdefault(type(node), getattr(error, "reason", str(error)))
                else:
                    self.has_changed = True
                    return results
        elif isinstance(node, Pull):
            return self._admit(builder, node)
        elif isinstance(node, Unpack) and isinstance(node.input, Pack):
            self.has_changed = True
            return node.input.inputs
        elif _is_foreign_constant(node) and not self._is_supported(builder, node):
            self.has_changed, node = True, ConstGen(node.tensor, name=node.name)
        builder._emit(node)
        if node.schema.region_names:
            for region in node.regions:
                self._rebuild_region(node, region)
        return node.results

    def _admit(self, builder: Builder, pull: Pull) -> Results:
        engine, graph = self._engine, builder._scope.graph
        if self._supported is None and type(pull) is not Pull:  # a dialect's own kind of input
            old, pull = pull, Pull(pull.type, name=pull.name, location=pull.location)
            for annotation in old.annotations.values():
                pull.annotate(annotation)
            if old in engine.types:
                engine.types[pull] = engine.types[old]
            self.has_changed = True
        graph.load(pull)
        if pull not in engine.types:
            engine.admit_input(pull)
        builder._scope.values.append(pull)
        return pull.results

    def _rebuild_region(self, owner: Node, region: Graph) -> None:
        if self._supported is None and not any(map(_is_foreign, walk(region))):
            return
        engine = self._engine
        given = owner.arguments_for(region) if isinstance(owner, BranchOp) else ()
        passed = dict(zip(region.inputs, map(engine.types.__getitem__, given), strict=False))
        types = {
            pull: engine.types.get(pull) or passed.get(pull, UNKNOWN) for pull in region.inputs
        }
        engine.forget_region(region)
        engine.types.update(types.items())
        with contextlib.suppress(ShapeError), engine.context.supposing():  # it may never run
            self.rebuild(region)

    def _is_supported(self, builder: Builder, node: Node) -> bool:
        if self._supported is None:
            return not _is_foreign(node)
        graph, engine = builder._scope.graph, self._engine
        graph.load(node)  # for a moment, so that the predicate can ask for its types
        try:
            with engine.context.supposing(), answered_by(graph, self._type_of):
                engine.extend(node)
                return bool(self._supported(node))
        finally:
            graph.remove(node)

    def _type_of(self, value: Value) -> Type:
        return self._engine.context.refine(self._engine.types.get(value, UNKNOWN))

    def _recalled(
        self, builder: Builder, node: Node, operands: Sequence[Value], wanted: Wanted
    ) -> Results | None:
        """A copy of the expansion of an earlier node with the same key, if that is right.

        While a scope is built its facts only grow, so an expansion outlives those that it saw.
        """
        scope = builder._scope
        try:
            template: _Template | None = scope.templates.get(self._engine.key(node, operands))
        except TypeError:  # an attribute cannot be hashed
            return None
        if template is None or (
            None in template.results and _lacks(node, template.results, wanted)
        ):
            return None
        if template.formulas is not None and (sizes := _sizes(builder, template.formulas)):
            return sizes
        nodes = template.nodes(scope.shared)
        return None if nodes is None else self._copied(builder, template, nodes, operands)

    def _expanded(self, builder: Builder, node: Node, wanted: Wanted) -> Results:
        scope, operands = builder._scope, node.operands
        start, cache = len(scope.values), self._engine.context.facts.cache
        try:
            results, is_reusable = self._engine.attempt(node, _expand, builder, node, wanted)
        except (Declined, ShapeError):
            scope.abandon(start)
            raise
        if not is_reusable or node.schema.region_names:
            return results
        template = _Template(node, scope.values[start:], results)
        if self._are_told_apart(operands, scope):
            with contextlib.suppress(TypeError):
                scope.templates[self._engine.key(node)] = template
        # If it has stated a fact, only its nodes will state that again.
        if cache is self._engine.context.facts.cache and self._holds_formulas(results):
            types: list[Any] = [self._type_of(value) for value in results if value is not None]
            template.formulas = [type_.with_items(type_.items) for type_ in types]
            return _sizes(builder, template.formulas) or results
        return results

    def _are_told_apart(self, operands: Sequence[Value], scope: Scope) -> bool:
        """Whether a copy can tell which operand a node reads, and that from a shared constant."""
        if len(set(operands)) < len(operands):
            return False
        return scope.shared.isdisjoint(operands) or self._holds_formulas(
            [x for x in operands if x in scope.shared], (int, float, Expr)
        )

    def _holds_formulas(self, values: Results, kinds: tuple[type, ...] = (int, Expr)) -> bool:
        """Whether the types hold a number or a formula for every element."""
        for value in values:
            type_ = value and self._engine.types[value]
            if not isinstance(type_, TensorType) or not type_.items:
                return False
            if (
                type_.layout
                or type_.domain.axes
                or not all(isinstance(x, kinds) for x in type_.items)
            ):
                return False
        return True

    def _copied(
        self, builder: Builder, template: _Template, nodes: list[Node], operands: Sequence[Value]
    ) -> Results:
        scope, types, location = builder._scope, self._engine.types, builder._root.graph.location
        copies = _Copies(zip(template.operands, operands))  # noqa: B905 - 0.2 µs
        for inner in nodes:
            if inner.schema.region_names:
                copy = copy_node(inner, copies.__getitem__)
                for result in copy.results:
                    result.name = None
            else:
                copy = inner.schema.remade(inner, copies.__getitem__, location)
            results = scope.graph.load(copy).results
            for old, new in zip(inner.results, results):  # noqa: B905
                copies[old], types[new] = new, types[old]
            scope.values += results
        return [value and copies[value] for value in template.results]


class _Copies(dict[Value, Value]):
    def __missing__(self, shared: Value) -> Value:
        return shared


def _expand(builder: Builder, node: Node, wanted: Wanted) -> Results:
    results = builder.expand(node)
    if None in results and _lacks(node, results, wanted):
        raise Declined("the expansion does not give a result that is read")
    return results


def _lacks(node: Node, results: Results, wanted: Wanted) -> bool:
    pairs = zip(node.results, results, strict=True)
    return any(new is None and (wanted is None or old in wanted) for old, new in pairs)


def _sizes(builder: Builder, formulas: Sequence[TensorType]) -> Results | None:
    try:
        return [builder._formulas(type_) for type_ in formulas]
    except Declined:  # a size in them is not at hand
        return None


def _is_foreign(node: Node) -> bool:
    return node.dialect is not CANONICAL and type(node) not in (Pull, Push)


def _is_foreign_constant(node: Node) -> TypeGuard[Literal]:
    return isinstance(node, Literal) and not isinstance(node, ConstGen)


def _inherit(old: Value, new: Value) -> None:
    if new.name is None and not isinstance(new, Pull):
        set_slot(new, "name", old.name)
        for annotation in old.node.annotations.values():
            new.node.annotate(annotation)


def _needed(graph: Graph, roots: set[Node]) -> list[Node]:
    """The nodes on which the roots or an effect depend, in order. They are added to `roots`."""
    needed = []
    for node in reversed(graph.nodes):
        if node in roots or has_effects(node):
            needed.append(node)
            for value in node.operands:
                roots.add(value.node)
    return needed[::-1]
