"""The parts of a model that break if a runtime is told more about them, however true it is.

onnxruntime runs ONNX's own inference when it loads a model, on code that never runs too. A size
that it learns from an annotation or a folded constant can make it refuse a dead branch, and
changes the shape of what a loop with no trip gives.
"""

import enum
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

import loco
from loco import (
    Dim,
    Graph,
    Literal,
    Node,
    Pull,
    Symbol,
    TensorType,
    Type,
    Value,
    postorder,
    type_of,
)
from loco.dialects.onnx.disputes import disputed
from loco.dialects.onnx.ops.broadcasting import Div, Mod
from loco.dialects.onnx.ops.control import Call, If, Loop, captured_by, shapes_without_trips
from loco.dialects.onnx.ops.generators import Range
from loco.dialects.onnx.ops.indexing import Gather
from loco.dialects.onnx.ops.pools import MaxPool
from loco.dialects.onnx.ops.reshaping import Expand, Reshape, Shape, Squeeze
from loco.dialects.onnx.ops.scans import Scan, SequenceMap
from loco.dialects.onnx.ops.selection import TopK
from loco.dialects.onnx.ops.unary import CastLike
from loco.dialects.onnx.ops.windows import Windowed
from loco.inference import is_reached, types_of
from loco.ir import enclosing_graphs, walk

_CONTROL_FLOW = If | Loop | Scan | SequenceMap | Call
_STRICT_OPS = Div | Mod | Gather | TopK | Windowed | MaxPool | Reshape | Expand


class Secret(enum.IntEnum):
    """What must be kept from the runtime about a value."""

    NOTHING = 0
    ELEMENTS = 1
    SIZES = 2
    RANK = 3


Fragile = tuple[Secret, Node, Iterable[Value]]
"""A node that breaks, and the values of which it must not learn more."""


def fragile_code(graph: Graph, types: Mapping[Value, Type]) -> list[Fragile]:
    """All that is fragile in an inferred graph, whose own values have `types`."""
    found = [*_fragile(graph, types), *misranked(graph, types.__getitem__)]
    if any(node.schema.region_names for node in graph.nodes):
        found += _decided_by_folding(graph)
    return found


def is_decided(node: Node) -> bool:
    """Whether it is an If of which only one branch can run."""
    return isinstance(node, If) and sum(map(is_reached, node.regions)) < 2


def _fragile(graph: Graph, types: Mapping[Value, Type]) -> Iterator[Fragile]:
    for node, is_by_rank in disputed(graph, types):
        yield Secret.RANK if is_by_rank else Secret.SIZES, node, node.operands
    kinds = set(map(type, graph.nodes))
    suspects = {cls for cls in kinds if issubclass(cls, _CONTROL_FLOW | _STRICT_OPS)}
    for node in [node for node in graph.nodes if type(node) in suspects]:
        if node.schema.region_names:
            reached = list(filter(is_reached, node.regions))
            for region in reached:
                yield from _fragile(region, types_of(region))
            needs = [_for_dead(node, region) for region in node.regions if region not in reached]
            if isinstance(node, Loop):
                needs.append(_for_no_trip(node))
            if is_decided(node) and _inlines_a_loop_twice(reached):
                needs.append(Secret.SIZES)
            if secret := max(needs, default=Secret.NOTHING):
                yield secret, node, node.operands
            if isinstance(node, If) and is_decided(node) and (measured := _measured_alone(node)):
                yield Secret.SIZES, node, [*node.operands, *measured]
            if constants := _inlined_constants(node):
                yield Secret.RANK, node, constants
        elif isinstance(node, Reshape) and _has_a_risky_zero(node, types):
            yield Secret.ELEMENTS, node, [node.shape]
        elif isinstance(node, Gather) and _may_count_below_zero(node.indices, types):
            yield Secret.SIZES, node, [node.indices]  # it would make a Slice of the two
        elif isinstance(node, Div | Mod) and _holds_zero(types[node.b]):
            yield Secret.SIZES, node, [node.b]  # it refuses a constant divisor of 0
        elif isinstance(node, Expand) and _empties(types[node.x], types[node]):
            yield Secret.SIZES, node, [node.shape]  # it takes a constant 0 for "leave as it is"
        elif isinstance(node, TopK) and node.k and _holds_zero(types[node.k]):
            yield Secret.ELEMENTS, node, [node.k]
        elif isinstance(node, Windowed | MaxPool) and any(
            0 in _dims(types[value]) for value in (node.operands[0], node.results[0])
        ):
            yield Secret.SIZES, node, node.operands  # its kernels for blocks crash on them


def _inlines_a_loop_twice(reached: list[Graph]) -> bool:
    """It can crash on that."""
    inner = [x for region in reached for x in region.nodes if is_decided(x)]
    return any(_holds(x, Loop, Scan) for x in inner)


def _inlined_constants(node: Node) -> list[Value]:
    """A branch can give nothing for an output that is constant once this If is inlined in it."""
    branch = node.graph
    if branch is None or not isinstance(branch.owner, If) or not is_decided(node):
        return []
    outputs = [push.value for push in branch.outputs if _has_numbers(push.value)]
    return [value for value in outputs if node in postorder([value]) and _reads_an_input(value)]


def _reads_an_input(value: Value) -> bool:
    """Whether it depends on more than constants, which the runtime folds whatever it is told."""
    pending, seen = [value], set[Node]()
    while pending:
        node = pending.pop().node
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, Pull):
            if node.graph is None or not isinstance(node.graph.owner, If):
                return True
            pending.append(captured_by(node.graph.owner, node.graph)[node])
        elif isinstance(node, If):
            pending += [node.condition, *[x for region in node.regions for x in region.outputs]]
        else:
            pending += node.operands[:1] if isinstance(node, CastLike) else node.operands
    return False


def _measured_alone(node: If) -> list[Value]:
    """The operands of Shapes, if only those need a captured value besides the If.

    Once it has inlined the branch and folded such a Shape, it drops the captured value.
    """
    assert node.graph is not None
    graph, before = node.graph, set(postorder([node.condition]))
    others = [x for x in graph.nodes if x not in before and x is not node]
    staying = {*others, *postorder([v for x in others for v in x.operands if v.node in before])}
    measured = [x.x for x in staying if isinstance(x, Shape)]
    if not measured:
        return []
    needed: set[Node] = set(graph.outputs)
    for user in reversed(graph.nodes):
        if user in needed and not isinstance(user, Shape):
            needed.update(
                x.node for x in ([user.condition] if isinstance(user, If) else user.operands)
            )
    at_risk = set(postorder(measured)) - needed
    is_lost = any(x.node in at_risk and not isinstance(x, Pull | Literal) for x in node.captured)
    return [value for value in measured if value.node in at_risk] if is_lost else []


def _decided_by_folding(graph: Graph) -> Iterator[Fragile]:
    """Control flow that follows a constant which loco left open. The runtime would know more."""
    constant: set[Value] = set()
    foreseen: set[Value] = set()
    for node in walk(graph):
        is_derived = bool(node.operands) and constant.issuperset(node.operands)
        if isinstance(node, Literal) or all(map(_has_numbers, node.results)) or is_derived:
            constant.update(node.results)
        if isinstance(node, If) and node.condition in constant and not is_decided(node):
            yield Secret.SIZES, node, [node.condition]
        if not foreseen.isdisjoint(node.operands):
            foreseen.update(node.results)
            if node.regions:
                yield Secret.RANK, node, node.operands
        elif is_derived:
            foreseen.update(filter(_is_open_size, node.results))
        if isinstance(node, If | Loop):
            for region in node.regions:
                constant.update(k for k, v in captured_by(node, region).items() if v in constant)


def misranked(graph: Graph, type_of: Callable[[Value], Type]) -> Iterator[Fragile]:
    """Each output that other nodes read, and whose rank varies though the file has to state one.

    The runtime shares buffers by that rank, so a run completes only if its plan stays as it is.
    """

    def is_unranked(value: Value) -> bool:
        return getattr(type_of(value), "known_dims", ()) is None

    def varies(node: Node) -> bool:
        is_squeezed = isinstance(node, Squeeze) and is_unranked(node) and not is_unranked(node.x)
        return is_squeezed or isinstance(node, If | Loop)

    for push in filter(is_unranked, graph.outputs):
        if len(graph.users(push.value)) > 1 and any(map(varies, postorder([push]))):
            yield Secret.RANK, push, [value for node in graph.nodes for value in node.results]


def _has_numbers(value: Value) -> bool:
    items = getattr(type_of(value), "items", None)
    return items is not None and all(isinstance(item, int | float) for item in items)


def _is_open_size(value: Value) -> bool:
    items = getattr(type_of(value), "items", None)
    return any(isinstance(item, Symbol) for item in items or ())


def _may_count_below_zero(indices: Value, types: Mapping[Value, Type]) -> bool:
    """Whether they would be a Range with a negative start or step, were one no-op removed."""
    return any(
        isinstance(limit, int) and limit < 0
        for x in indices.node.operands
        if isinstance(x, Range) and _dims(types[x]) == _dims(types[indices])
        for operand in (x.start, x.delta)
        for limit in getattr(types[operand], "items", None) or ()
    )


def _has_a_risky_zero(node: Reshape, types: Mapping[Value, Type]) -> bool:
    """Whether a computed target has a 0 beside a -1, or beside one entry that would become -1."""
    if node.shape is None or isinstance(node.shape, Literal):
        return False
    target = getattr(types[node.shape], "items", None) or ()
    if node.allowzero and 0 in target and -1 in target:
        return True
    copied = [dim for dim, entry in zip(_dims(types[node]), target, strict=False) if entry == 0]
    may_be_empty = any(not isinstance(dim, int) or not dim for dim in copied)
    return may_be_empty and sum(not isinstance(entry, int) for entry in target) == 1


def _empties(operand: Type, result: Type) -> bool:
    return _dims(result).count(0) > _dims(operand).count(0)


def _holds_zero(type_: Type) -> bool:
    if not isinstance(type_, TensorType) or type_.dtype is None:
        return False
    return type_.dtype.is_integer and 0 in (type_.items or ())


def _dims(type_: Type) -> tuple[Dim, ...]:
    return getattr(type_, "known_dims", None) or ()


def _for_no_trip(loop: Loop) -> Secret:
    outputs = loop.body.outputs[1 + len(loop.initial) :]
    stacks = map(type_of, loop.results[len(loop.initial) :])
    if not outputs:
        return Secret.NOTHING
    if not is_reached(loop.body):
        return Secret.RANK
    secret, known = Secret.NOTHING, shapes_without_trips(loop)
    for push, stack, inferred in zip(outputs, stacks, known or (), strict=False):
        each = type_of(push)
        if not isinstance(each, TensorType) or not isinstance(stack, TensorType):
            continue
        if stack.known_dims is None or each.known_dims is None:
            secret = max(secret, Secret.RANK if each.known_dims or inferred else Secret.NOTHING)
        elif stack.dims[1:] != each.dims:  # so there may be no trip
            numbers = [dim if isinstance(dim, int) else None for dim in each.dims]
            secret = max(secret, Secret.NOTHING if numbers == inferred else Secret.RANK)
    return secret


def _for_dead(owner: Node, region: Graph) -> Secret:
    """Infer a region that never runs as the runtime would, to see what it trips over."""
    serials = itertools.count()

    def only_rank(value: Value) -> Type:
        type_ = type_of(value)
        if isinstance(value, Literal) or not isinstance(type_, TensorType):
            return type_
        dims = type_.known_dims and [Symbol(f"d{next(serials)}") for _ in type_.known_dims]
        return type_.with_dims(dims)

    if isinstance(owner, If | Loop) and _survives(owner, region, type_of):
        return Secret.NOTHING
    # ONNX infers no rank for what a loop carries, and from one it can go on to sizes.
    around = [graph.owner for graph in enclosing_graphs(region) if graph.owner]
    sources = postorder([value for node in around for value in node.operands])
    follows_loop = any(_holds(node, Loop) for node in sources)
    is_rank_safe = isinstance(owner, If | Loop) and _survives(owner, region, only_rank)
    return Secret.SIZES if is_rank_safe and not follows_loop else Secret.RANK


def _holds(node: Node, *ops: type[Node]) -> bool:
    """Whether it is one of the ops, or has one in a region."""
    inner = [x for region in node.regions for x in walk(region)]
    return any(isinstance(x, ops) for x in (node, *inner))


def _survives(owner: If | Loop, region: Graph, told: Callable[[Value], Type]) -> bool:
    trial = region.clone()
    captured = captured_by(owner, trial)
    for pull in trial.inputs:
        if pull in captured:
            pull.type = told(captured[pull])
        elif isinstance(pull.type, TensorType) and pull.type.known_dims:
            pull.shape = [None] * pull.type.rank
    errors = loco.apply(*loco.provided_rules(), assume=False).check(trial)
    return not errors and next(_fragile(trial, types_of(trial)), None) is None
