"""Replaces nodes by their expansions, in one pass that rebuilds a graph in place."""

import contextlib
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple, TypeGuard, cast

from loco.dialects.canonical.base import CANONICAL
from loco.dialects.canonical.builder.builder import Builder
from loco.dialects.canonical.builder.scope import Scope
from loco.dialects.canonical.complex_numbers import AsReal
from loco.dialects.canonical.creation import ConstGen
from loco.dialects.canonical.sequences import Pack, Unpack
from loco.errors import Declined, ShapeError
from loco.inference.engine import Engine
from loco.inference.expansion import Expansion
from loco.inference.queries import answered_by
from loco.ir import Graph, Literal, Node, Pull, Push, Value, copy_node, has_effects, walk
from loco.ir.interfaces import BranchOp
from loco.ir.node import set_slot
from loco.symbolic import Expr
from loco.types import UNKNOWN, TensorType, Type

Results = Sequence[Value | None]


class _Template(NamedTuple):
    """An expansion, ready to be copied many times.

    Attributes:
        nodes: Those that it needs, without its inputs.
        sizes: The inputs for formulas that it needs.
        formulas: The results' types, if those hold every element, so that no node is needed.
    """

    expansion: Expansion
    nodes: list[Node]
    sizes: list[tuple[Pull, TensorType]]
    formulas: list[TensorType] | None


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
                node.schema.rewire(node, latest)
                graph.location = node.location
                results = self.place(builder, node, new)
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

    def place(self, builder: Builder, node: Node, wanted: Container[Value]) -> Results:
        """Add a node that is in no graph, or what it stands for, where the builder is."""
        if isinstance(node, Pull):
            return self._admit(builder, node)
        if node.schema.has_expansion:
            if not self._is_supported(builder, node):
                try:
                    results = self._expanded(builder, node, wanted)
                except (Declined, ShapeError) as error:  # its own rule has the last word
                    self.refusals.setdefault(type(node), getattr(error, "reason", str(error)))
                else:
                    self.has_changed = True
                    return results
        elif _is_foreign_constant(node) and not self._is_supported(builder, node):
            self.has_changed, node = True, ConstGen(node.tensor)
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
        builder._scope.note([pull], engine.types)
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

    def _expanded(self, builder: Builder, node: Node, wanted: Container[Value]) -> Results:
        expansion, nodes, sizes, formulas = self._template_of(builder._scope, node)
        if None in expansion.results:
            pairs = zip(node.results, expansion.results, strict=True)
            if any(new is None and old in wanted for old, new in pairs):
                raise Declined("the expansion does not give a result that is read")
        if formulas is not None:
            try:
                return [builder._formulas(type_) for type_ in formulas]
            except Declined:  # a size in them is not at hand
                pass
        copies: dict[Value, Value] = dict(zip(expansion.operands, node.operands))  # noqa: B905
        for pull, type_ in sizes:
            copies[pull] = builder._formulas(type_)
        for inner in nodes:
            self._copy(builder, inner, copies, expansion.types)
        return [value and copies[value] for value in expansion.results]

    def _template_of(self, scope: Scope, node: Node) -> _Template:
        """A node's expansion, which is built once for all nodes with one key where that is right.

        While a graph is rebuilt its facts only grow, so an expansion outlives those that it saw.
        """
        engine, operands = self._engine, node.operands
        is_rebuilt = scope.first_own_symbol is None and scope.parent is None
        facts, key = engine.context.facts, (_Template, engine.key(node))
        is_plain = len(set(operands)) == len(operands) and not node.schema.region_names
        try:
            known = (scope.templates if is_rebuilt else facts.cache).get(key) if is_plain else None
        except TypeError:  # an attribute cannot be hashed
            known, is_plain = None, False
        if known is not None:
            return cast(_Template, known)
        before = facts.cache
        expansion, is_reusable = engine.attempt(node, self._expansion_of, is_reusable=is_plain)
        nodes = _needed(expansion.graph, {v.node for v in expansion.results if v is not None})
        sizes = [(pull, type_) for pull, type_ in expansion.sizes.items() if pull in nodes]
        nodes = [inner for inner in nodes if not isinstance(inner, Pull)]
        types = [UNKNOWN if x is None else expansion.types[x] for x in expansion.results]
        formulas = _formulas(types) if is_reusable else None
        if formulas is not None and (before is not facts.cache or any(map(has_effects, nodes))):
            formulas, is_reusable = None, False  # only its nodes state again what it requires
        template = _Template(expansion, nodes, sizes, formulas)
        if is_reusable:
            (scope.templates if is_rebuilt else facts.cache)[key] = template
        return template

    def _expansion_of(self, engine: Engine, node: Node) -> Expansion:
        return Builder.expansion_of(engine, node, self)

    def _copy(
        self, builder: Builder, inner: Node, copies: dict[Value, Value], known: dict[Value, Type]
    ) -> None:
        if isinstance(inner, ConstGen):
            copies[inner] = builder._constant(inner.tensor).value
            return
        if isinstance(inner, Unpack) and isinstance(source := copies[inner.input], Pack):
            copies.update(zip(inner.results, source.inputs, strict=True))
            return
        if isinstance(inner, AsReal):  # only now is the origin of its operand in sight
            copies[inner] = builder.as_real(builder._var(copies[inner.input])).value
            return
        schema, scope, types = inner.schema, builder._scope, self._engine.types
        if schema.region_names:
            copy = copy_node(inner, copies.__getitem__)
        else:
            copy = schema.remade(inner, copies.__getitem__, builder._root.graph.location)
        results = scope.graph.load(copy).results
        for old, value in zip(inner.results, results):  # noqa: B905
            copies[old], types[value] = value, known[old]
        scope.note(results, types)


def _is_foreign(node: Node) -> bool:
    return node.dialect is not CANONICAL and type(node) not in (Pull, Push)


def _is_foreign_constant(node: Node) -> TypeGuard[Literal]:
    return isinstance(node, Literal) and not isinstance(node, ConstGen)


def _formulas(types: Sequence[Type]) -> list[TensorType] | None:
    """The types of the results, if they hold a number or a formula for every element."""
    formulas = []
    for type_ in types:
        if not isinstance(type_, TensorType) or not type_.items:
            return None
        if type_.layout or type_.domain.axes:
            return None
        if not all(isinstance(item, (int, Expr)) for item in type_.items):
            return None
        formulas.append(type_.with_items(type_.items))
    return formulas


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
