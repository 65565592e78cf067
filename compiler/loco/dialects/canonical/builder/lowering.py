"""Replaces nodes by their expansions, in one pass that rebuilds a graph in place."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from loco.dialects.canonical.base import CANONICAL
from loco.dialects.canonical.builder.builder import Builder
from loco.dialects.canonical.builder.scope import Scope
from loco.dialects.canonical.creation import ConstGen
from loco.dialects.canonical.sequences import Pack, Unpack
from loco.errors import Declined, ShapeError
from loco.inference.engine import Engine
from loco.inference.expansion import Expansion
from loco.inference.queries import answered_by
from loco.ir import Graph, Literal, Node, Pull, Push, Value, copy_node, has_effects, postorder, walk
from loco.ir.interfaces import BranchOp
from loco.ir.node import set_slot
from loco.symbolic import Expr
from loco.types import UNKNOWN, TensorType, Type

Results = Sequence[Value | None]


class _Template(NamedTuple):
    """An expansion, ready to be copied many times.

    Attributes:
        formulas: The results' types, if those hold every element, so that no node is needed.
    """

    nodes: list[tuple[Node, dict[str, Any]]]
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
        self._templates: dict[Graph, _Template] = {}
        self.has_changed = False
        self.refusals: dict[type[Node], str] = {}

    def rebuild(self, graph: Graph) -> None:
        """Lower a graph, or a region whose inputs have types. After an error it is still whole."""
        builder = Builder.__new__(Builder)
        builder._start(self._engine, Scope(graph), lower=self)
        interface, used = [*graph.inputs, *graph.outputs], {x for n in graph for x in n.operands}
        idle = [v for n in graph if used.isdisjoint(n.results) for v in n.results]
        wanted = used.union(idle)
        pending, new = list(graph.release()[::-1]), dict[Value, Value]()
        try:
            while pending:
                node = _rewired(pending[-1], new)
                with graph.located(node.location):
                    results = self.place(builder, node, [value in wanted for value in node.results])
                pending.pop()
                for old, value in zip(node.results, results, strict=True):
                    if value is not None and value is not old:
                        new[old] = value
                        _inherit(old, value)
        finally:
            for node in reversed(pending):
                if node.graph is None:
                    graph.load(_rewired(node, new))
            ends = [new.get(end, end).node for end in interface]
            _keep(graph, [*ends, *[new.get(value, value) for value in idle]])
            graph.reorder(ends)

    def place(self, builder: Builder, node: Node, wanted: Sequence[bool]) -> Results:
        """Add a node that is in no graph, or what it stands for, where the builder is."""
        if isinstance(node, Pull):
            return self._admit(builder, node)
        can_expand = node.schema.has_expansion or isinstance(node, Literal)
        if can_expand and not isinstance(node, ConstGen) and not self._is_supported(builder, node):
            try:
                results = self._expanded(builder, node, wanted)
            except (Declined, ShapeError) as error:  # its own rule has the last word
                self.refusals.setdefault(type(node), getattr(error, "reason", str(error)))
            else:
                self.has_changed = True
                return results
        builder._emit(node)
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

    def _expanded(self, builder: Builder, node: Node, wanted: Sequence[bool]) -> Results:
        if isinstance(node, Literal) and not node.schema.has_expansion:
            return builder._emit(ConstGen(node.tensor)).results
        expansion, is_reusable = self._engine.reusable_expansion(node, self._expansion_of)
        if any(
            is_wanted and x is None for is_wanted, x in zip(wanted, expansion.results, strict=True)
        ):
            raise Declined("the expansion does not give a result that is read")
        template = self._templates.get(expansion.graph) or _template(expansion, is_reusable)
        if is_reusable:
            self._templates[expansion.graph] = template
        if template.formulas is not None:
            with contextlib.suppress(Declined):
                return list(map(builder._formulas, template.formulas))
        copies: dict[Value, Value] = dict(zip(expansion.operands, node.operands, strict=True))
        for pull, type_ in template.sizes:
            copies[pull] = builder._formulas(type_)
        for inner, fields in template.nodes:
            results = self._copy(builder, inner, fields, copies, expansion)
            copies.update(zip(inner.results, results, strict=True))
        return [None if value is None else copies[value] for value in expansion.results]

    def _expansion_of(self, engine: Engine, node: Node) -> Expansion:
        return Builder.expansion_of(engine, node, self)

    def _copy(
        self,
        builder: Builder,
        inner: Node,
        fields: dict[str, Any],
        copies: dict[Value, Value],
        expansion: Expansion,
    ) -> Sequence[Value]:
        if isinstance(inner, ConstGen):
            return [builder._constant(inner.tensor).value]
        if isinstance(inner, Unpack) and isinstance(source := copies[inner.input], Pack):
            return source.inputs
        if inner.schema.region_names:
            copy = copy_node(inner, copies.__getitem__)
        else:
            operands = inner.schema.with_operands(inner, copies.__getitem__)
            copy = type(inner)(**fields, **operands, location=builder.graph.location)
        scope, types = builder._scope, self._engine.types
        scope.graph.load(copy)
        for old, value in zip(inner.results, copy.results, strict=True):
            types[value] = expansion.types[old]
        scope.note(copy.results, types)
        return copy.results


def _is_foreign(node: Node) -> bool:
    return node.dialect is not CANONICAL and type(node) not in (Pull, Push)


def _template(expansion: Expansion, is_pure: bool) -> _Template:
    graph, results = expansion.graph, [value for value in expansion.results if value is not None]
    effects = list(filter(has_effects, graph.nodes))
    live = set(postorder([*results, *effects]))
    nodes = [
        (
            node,
            {
                f.name: getattr(node, f.name)
                for f in node.schema.fields
                if f not in node.schema.operand_fields
            },
        )
        for node in graph.nodes
        if node in live and not isinstance(node, Pull)
    ]
    types = [type_ for value in results if _holds_formulas(type_ := expansion.types[value])]
    is_known = is_pure and not effects and len(types) == len(expansion.results)
    sizes = [(pull, type_) for pull, type_ in expansion.sizes.items() if pull in live]
    formulas = [t.with_items(t.items) for t in types if isinstance(t, TensorType)]
    return _Template(nodes, sizes, formulas if is_known else None)


def _holds_formulas(type_: Type) -> bool:
    if not isinstance(type_, TensorType) or not type_.items or type_.layout or type_.domain.axes:
        return False
    return all(isinstance(item, int | Expr) for item in type_.items)


def _rewired(node: Node, new: dict[Value, Value]) -> Node:
    """A node that is in no graph, reading the new values."""
    for name, operands in node.schema.with_operands(node, lambda x: new.get(x, x)).items():
        set_slot(node, name, operands)
    set_slot(node, "operands", node.schema.operands(node))
    return node


def _inherit(old: Value, new: Value) -> None:
    if new.name is None and not isinstance(new, Pull):
        new.name = old.name
        for annotation in old.node.annotations.values():
            new.node.annotate(annotation)


def _keep(graph: Graph, roots: Sequence[Node | Value]) -> None:
    """Remove what neither the roots nor an effect depend on."""
    live: set[Node] = {root if isinstance(root, Node) else root.node for root in roots}
    for node in reversed(graph.nodes):
        if node in live or has_effects(node):
            live.add(node)
            live.update([value.node for value in node.operands])
    if len(live) < len(graph):
        for node in graph.release():
            if node in live:
                graph.load(node)
