"""`explain`: how each dim of a value came about, or where it became unknown."""

from collections.abc import Iterator, Sequence

import attrs

from loco.errors import Declined, LocoError
from loco.inference.engine import FAILED, Engine
from loco.inference.origins import Origin, Place, Tracer, mention, upstream_of
from loco.inference.provenance import numbers_in
from loco.inference.queries import type_of
from loco.inference.state import inference_of
from loco.ir import BUILTIN, Node, Pull, Push, Value
from loco.symbolic import Symbol
from loco.types import TensorType, Type

_MAX_ELEMENTS = 8
_MAX_NODES_NAMED = 6


@attrs.frozen(repr=False)
class Explanation:
    """What `explain` found. `str` gives it as text.

    Attributes:
        origins: One for each dim, then for the first few known elements of a small integer tensor.
        lost_at: The node at which the rank became unknown, if it is.
        reason: Why it did.
    """

    value: Value
    type: Type
    origins: Sequence[Origin] = ()
    lost_at: Node | None = None
    reason: str = ""
    _titles: Sequence[str] = ()

    def __repr__(self) -> str:
        lines = [f"{self.value.label}: {self.type}"]
        if self.lost_at is not None:
            lines.append(f"  the shape is lost at {mention(self.lost_at)}: {self.reason}")
        for title, origin in zip(self._titles, self.origins, strict=True):
            lines += _lines(origin, "  ", f"{title}: ")
        return "\n".join(lines)


def explain(value: Value) -> Explanation:
    """Trace how each dim of a value came about, or where it became unknown.

    Raises:
        Declined: If the graph has not been inferred since the last edit that reaches the value.
    """
    type_ = type_of(value)
    inference = inference_of(value.node.graph)
    if inference is None or inference.is_stale(value.node):
        raise Declined(f"{value.label} cannot be explained: run apply(...).to(graph) first")
    engine = inference.engine
    if value not in engine.types:
        owner = value.node.graph.owner if value.node.graph else None
        return Explanation(value, type_, (), owner, "inference did not reach this part of it")
    if _is_lost(engine, value):
        return Explanation(value, type_, (), *_loss(engine, value))
    places = [Place(value, *slot) for slot in numbers_in(type_)]
    places = [p for p in places if p.part != "element" or p.position < _MAX_ELEMENTS]
    tracer = Tracer(engine)
    titles = [f"{place.part} {place.position}" for place in places]
    return Explanation(value, type_, [tracer.trace(place) for place in places], titles=titles)


def _is_lost(engine: Engine, value: Value) -> bool:
    type_ = engine.types.get(value)
    return type_ is FAILED or (isinstance(type_, TensorType) and type_.known_dims is None)


def _loss(engine: Engine, value: Value) -> tuple[Node, str]:
    """The first node on the way to a value whose results have no rank, and why."""
    while True:
        node = value.node
        if node in engine.errors:
            return node, engine.errors[node].reason
        has_failed = engine.types[value] is FAILED
        rule = engine.rule_for(node)
        is_ruled = rule is not None or node.schema.has_expansion
        if not is_ruled and not has_failed and not isinstance(node, Pull | Push):
            return node, f"no rule was given for this op of the dialect {node.dialect.name!r}"
        lost = [other for other in upstream_of(value) if _is_lost(engine, other)]
        if not lost:
            break
        value = next((other for other in lost if engine.types[other] is FAILED), lost[0])
    if not is_ruled:
        return node, "it has no declared shape"
    if node.regions:
        return node, "the paths through it do not agree on a rank"
    trial = Engine(engine.rules, assume=True)
    trial.types.update({value: engine.context.type_with_items(value) for value in node.operands})
    reason = "its rule gives no rank"
    try:
        trial.expand(node) if rule is None else rule.visit(node, trial.context)
    except LocoError as error:
        reason = str(error)
    given = ", ".join(str(engine.context.type(operand)) for operand in node.operands[:4])
    return node, f"{reason}, given {given}" if given else reason


def _lines(origin: Origin, indent: str, title: str = "") -> Iterator[str]:
    line = f"{indent}{title}{origin.phrase()}"
    if origin.kind == "unknown" and isinstance(origin.dim, Symbol) and origin.dim.high is not None:
        line += f", at most {origin.dim.high}"
    if kinds := [type(node).__name__ for node in origin.through if node.dialect is not BUILTIN]:
        if len(kinds) > _MAX_NODES_NAMED:
            kinds[4:-1] = [f"{len(kinds) - 5} more"]
        line += f", through {', '.join(kinds)}"
    yield line
    if origin.is_abridged and origin.sources:
        indent += "  "
        yield f"{indent}..."
    for source in origin.sources:
        yield from _lines(source, indent + "  ")
