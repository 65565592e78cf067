"""Running inference, and reading its results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from loco.errors import Declined, GraphError, RuleError, ShapeError
from loco.inference.contract import Constraint
from loco.inference.origins import Tracer
from loco.inference.rule import ShapeInferenceRule
from loco.inference.state import Inference, inference_of
from loco.ir import Graph, Handle, Node, Value, by_position, enclosing_graphs
from loco.symbolic.reasoner import Assume
from loco.types import UNKNOWN, DType, Shape, TensorType, Type

_deputies: dict[Graph, Callable[[Value], Type]] = {}


class Application:
    """Rules that are ready to run; see `apply`."""

    def __init__(self, rules: tuple[ShapeInferenceRule, ...], assume: Assume) -> None:
        self._rules, self._assume = rules, assume

    def to(self, graph: Graph) -> bool:
        """Infer the graph, and say whether any type changed. After an edit, redo what it reaches.

        Raises:
            ShapeError: The first one, if the graph is inconsistent. Whatever does not depend on a
                faulty node can still be read.
        """
        changed = self._run(graph)
        for error in _traced_errors(graph):
            raise error.with_traceback(None)
        return changed

    def check(self, graph: Graph) -> list[ShapeError]:
        """Like `to`, but return every independent error instead of raising the first."""
        self._run(graph)
        return shape_errors(graph)

    def _run(self, graph: Graph) -> bool:
        if graph.owner is not None:
            raise GraphError("a region is inferred with the graph that holds it")
        old = graph.annotation(Inference)
        if old is not None:
            changed = old.update(self._rules, self._assume)
            if changed is not None:
                return changed
            graph.observers.remove(old)
            del graph.annotations[Inference]
        new = Inference.of(graph, self._rules, self._assume)
        graph.annotate(new)
        graph.observers.append(new)
        return old is None or not old.is_current or old.engine.types != new.engine.types


def apply(*rules: ShapeInferenceRule, assume: Assume = True) -> Application:
    """Prepare inference: `apply(rule, ...).to(graph)`.

    Args:
        rules: One for each dialect in the graph. Of two that handle an op, the earlier one wins.
            An op that none handles has unknown results.
        assume: Whether formulas may rest on reported assumptions, such as a non-empty input.
            "bounds" allows only upper bounds on sizes.
    """
    for rule in rules:
        if not isinstance(rule, ShapeInferenceRule):
            raise RuleError(f"apply takes instances of ShapeInferenceRule, not {rule!r}")
    return Application(rules, assume)


def type_of(value: Value) -> Type:
    """All that is known of a value. It is `UNKNOWN` before inference, or if an edit reaches it."""
    if not isinstance(value, Value):
        hint = (
            "ask it for its `type`"
            if isinstance(value, Handle)
            else "a node has its own in `results`"
        )
        raise GraphError(f"{value} is not a value of the graph; {hint}")
    for graph in enclosing_graphs(value.node.graph) if _deputies and value.node.graph else ():
        if graph in _deputies:
            return _deputies[graph](value)
    inference = inference_of(value.node.graph)
    return UNKNOWN if inference is None else inference.type_of(value)


@contextmanager
def answered_by(graph: Graph, deputy: Callable[[Value], Type]) -> Iterator[None]:
    """Have `type_of` ask `deputy`, which keeps up with edits, about the graph in this block."""
    is_outermost = graph not in _deputies
    _deputies.setdefault(graph, deputy)
    try:
        yield
    finally:
        if is_outermost:
            del _deputies[graph]


def is_reached(region: Graph) -> bool:
    """Whether inference got through a region, which it does not if no valid run does."""
    inference = inference_of(region)
    return inference is not None and all(push in inference.engine.types for push in region.outputs)


def types_of(graph: Graph) -> dict[Value, Type]:
    """`type_of` each result of the graph's own nodes, in order."""
    values = [value for node in graph.nodes for value in node.results]
    inference = inference_of(graph)
    if inference is None or not inference.is_current or _deputies:
        return {value: type_of(value) for value in values}
    stored = list(map(inference.engine.types.get, values))
    readable = {type_: inference.readable(type_) for type_ in set(stored)}
    return dict(zip(values, map(readable.__getitem__, stored), strict=True))


def shape_known(value: Value) -> bool:
    """Whether the value is a tensor whose rank, and so a formula for each dim, is known."""
    type_ = type_of(value)
    return isinstance(type_, TensorType) and type_.known_dims is not None


def shape_get(value: Value) -> Shape:
    """The value's shape. Raises `Declined` unless `shape_known`."""
    type_ = type_of(value)
    if not isinstance(type_, TensorType) or type_.known_dims is None:
        raise _unknown("shape", value)
    return type_.shape


def dtype_known(value: Value) -> bool:
    """Whether the value is a tensor whose dtype is known."""
    type_ = type_of(value)
    return isinstance(type_, TensorType) and type_.dtype is not None


def dtype_get(value: Value) -> DType:
    """The value's dtype. Raises `Declined` unless `dtype_known`."""
    type_ = type_of(value)
    if not isinstance(type_, TensorType) or type_.dtype is None:
        raise _unknown("dtype", value)
    return type_.dtype


def _unknown(what: str, value: Value) -> Declined:
    inference = inference_of(value.node.graph)
    if inference is None or not inference.is_current:
        return Declined(f"the {what} of {value.label} is not known: run apply(...).to(graph) first")
    return Declined(f"the {what} of {value.label} could not be inferred")


def conditions(graph: Graph) -> list[Constraint]:
    """What the graph requires and assumes of its inputs. Empty if an edit has put that in doubt."""
    inference = inference_of(graph)
    if inference is None or any(map(inference.is_stale, inference.engine.statements)):
        return []
    return inference.contract()


def shape_errors(graph: Graph) -> list[ShapeError]:
    """The independent errors of the last run, in node order, less any that an edit reaches."""
    return list(_traced_errors(graph))


def error_reasons(graph: Graph) -> dict[Node, str]:
    """What is wrong with each faulty node, in regions too, without the work of tracing origins."""
    return {error.node: error.reason for error in _current_errors(inference_of(graph))}


def _current_errors(inference: Inference | None) -> list[ShapeError]:
    if inference is None:
        return []
    errors = inference.engine.errors
    return [
        errors[node] for node in sorted(errors, key=by_position) if not inference.is_stale(node)
    ]


def _traced_errors(graph: Graph) -> Iterator[ShapeError]:
    inference = inference_of(graph)
    if inference is not None and inference.engine.errors:
        tracer = Tracer(inference.engine)
        for error in _current_errors(inference):
            # Traced anew each time: an edit upstream may move an origin and change no type.
            error.origins = tracer.clash(error)
            yield error
