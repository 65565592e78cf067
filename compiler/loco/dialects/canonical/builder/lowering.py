"""Replaces nodes by their expansions, in one pass that rebuilds a graph in place."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeGuard

from loco.dialects.canonical.base import CANONICAL
from loco.dialects.canonical.builder.builder import Builder
from loco.dialects.canonical.builder.scope import Scope
from loco.dialects.canonical.builder.templates import Results, Wanted, expanded
from loco.dialects.canonical.calls import Call
from loco.dialects.canonical.creation import ConstGen
from loco.dialects.canonical.sequences import Pack, Unpack
from loco.errors import Declined, ShapeError
from loco.inference.engine import Engine
from loco.inference.queries import answered_by
from loco.ir import Graph, Literal, Node, Pull, Push, Value, has_effects, walk
from loco.ir.checks import checked_operands
from loco.ir.interfaces import BranchOp
from loco.ir.node import set_slot
from loco.types import UNKNOWN, Type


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
        unused = [v for node in graph.nodes if used.isdisjoint(node.results) for v in node.results]
        new.update(zip(unused, unused, strict=True))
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
                        if old in graph.numbers:
                            graph.numbers.setdefault(value, graph.numbers[old])
        finally:
            graph.location = location
            for node in reversed(pending):
                if node.graph is None:
                    node.schema.rewire(node, lambda value: new.get(value, value))
                    graph.load(node)
            ends = [new.get(end, end).node for end in interface]
            live = _needed(graph, {*ends, *[new[value].node for value in unused]})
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
        is_due = schema.has_expansion and self._supported is None and _is_foreign(node)
        if latest is None:
            set_slot(node, "operands", checked_operands(builder._scope.graph, node))
        elif not is_due:  # most that are due are never rewired, since a template serves them
            schema.rewire(node, latest)
        if is_due or (schema.has_expansion and not self._is_supported(builder, node)):
            try:
                results = expanded(builder, node, wanted, latest if is_due else None)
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


def _is_foreign(node: Node) -> bool:
    if isinstance(node, Call):
        return any(map(_is_foreign, walk(node.function.body)))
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
