"""Branches and loops, from Python functions that may use outer values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from loco.dialects.canonical.builder.indexing import IndexingFunctions
from loco.dialects.canonical.builder.scope import Scope
from loco.dialects.canonical.builder.var import Operand, Var
from loco.dialects.canonical.calls import Call
from loco.dialects.canonical.control import If, Scan, While
from loco.dialects.canonical.sequences import Pack, Unpack
from loco.errors import Declined, ShapeError
from loco.inference import flag_of
from loco.ir import Function, Graph, Pull, Push, Value, copy_node
from loco.ir.traversal import active_nodes
from loco.symbolic import Claim, Dim, equal
from loco.types import DType, SequenceType, Type, join

T = TypeVar("T")


def _leaves(tree: Any) -> list[Any]:
    if isinstance(tree, list | tuple):
        return [leaf for item in tree for leaf in _leaves(item)]
    return [] if tree is None else [tree]


def _like(tree: Any, leaves: Sequence[Var]) -> Any:
    """The nesting of tuples and lists in `tree`, around other leaves."""
    remaining = iter(leaves)

    def rebuilt(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return (list if isinstance(part, list) else tuple)(map(rebuilt, part))
        return None if part is None else next(remaining)

    return rebuilt(tree)


class _Trace(NamedTuple):
    """One run of a function, as a region without its captures in order yet."""

    scope: Scope
    answer: Any
    types: list[Type]


class ControlFunctions(IndexingFunctions):
    """What is passed and returned is a value, or tuples and lists of values."""

    def cond(
        self, pred: Operand, true_fn: Callable[..., T], false_fn: Callable[..., T], *operands: Any
    ) -> T:
        """`true_fn(*operands) if pred else false_fn(*operands)`. A known `pred` picks one now."""
        flag_value = self.asarray(pred)
        flag = flag_of(flag_value.type)
        if isinstance(flag, int):
            return (true_fn if flag else false_fn)(*operands)
        traces = [
            self._trace(lambda f=function: f(*operands), [], flag is None or equal(flag, truth))
            for truth, function in ((1, true_fn), (0, false_fn))
        ]
        captured = self._close(traces)
        graphs = [trace.scope.graph for trace in traces]
        results = self._add(If(self._value(flag_value), captured, *graphs))
        answer: T = _like(traces[0].answer, results)
        return answer

    def while_loop(
        self, cond_fn: Callable[[Any], Operand], body_fn: Callable[[Any], Any], init: Any
    ) -> Any:
        """`while cond_fn(state): state = body_fn(state)`, from `init`. Sizes may change.

        `body_fn` is called again for each dim that turns out to change, with a symbol for it.
        """
        initial = [self.asarray(leaf) for leaf in _leaves(init)]
        body, types = self._invariant(lambda *state: body_fn(_like(init, state)), initial, [])
        if len(body.types) != len(initial):
            raise ShapeError(f"the body takes {len(initial)} values but gives {len(body.types)}")
        test = self._trace(lambda *state: cond_fn(_like(init, state)), types)
        captured = self._close([test, body])
        node = While(tuple(map(self._value, initial)), captured, test.scope.graph, body.scope.graph)
        return _like(init, self._add(node))

    def scan(
        self, fn: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any
    ) -> tuple[Any, Any]:
        """`state, y = fn(state, x)` for each `x` along the first axis of `xs`.

        It returns the last state, and the `y`s stacked.
        """
        initial, rows = ([self.asarray(leaf) for leaf in _leaves(tree)] for tree in (init, xs))
        count = len(initial)

        def step(*values: Var) -> tuple[Any, Any]:
            state, y = fn(_like(init, values[:count]), _like(xs, values[count:]))
            if len(_leaves(state)) != count:
                raise ShapeError(f"the body takes {count} values but gives {len(_leaves(state))}")
            return state, y

        body, _ = self._invariant(step, initial, [Scan.row_of(x.tensor) for x in rows])
        carried, scanned = (tuple(map(self._value, group)) for group in (initial, rows))
        results = self._add(Scan(carried, scanned, self._close([body]), body.scope.graph))
        return _like(init, results[:count]), _like(body.answer[1], results[count:])

    def call_function(self, function: Function, *arguments: Operand) -> list[Var]:
        """Add a call of a function, and return its outputs."""
        return self.call_all(Call, [self.asarray(x) for x in arguments], function)

    def inline(self, region: Graph, arguments: Sequence[Var]) -> list[Var]:
        """Copy a graph of any dialect here, with `arguments` as its inputs; return its outputs."""
        if len(arguments) != len(region.inputs):
            raise ShapeError(
                f"a region has {len(region.inputs)} inputs for {len(arguments)} values"
            )
        copies: dict[Value, Var] = dict(zip(region.inputs, arguments, strict=True))
        nodes = active_nodes(region)
        used = {value for node in nodes for value in node.operands}
        for node in nodes:
            if not isinstance(node, Pull | Push):
                copy = copy_node(node, lambda value: self._value(copies[value]))
                twins = zip(node.results, copy.results, strict=True)
                results = self._placed(copy, [new for old, new in twins if old in used])
                pairs = zip(node.results, results, strict=True)
                copies.update((old, self._var(new)) for old, new in pairs if new is not None)
        return [copies[push.value] for push in region.outputs]

    def pack(self, tensors: Sequence[Var], *, dtype: DType | None = None) -> Var:
        """A sequence of tensors as one value. Lowering removes it where it is only unpacked."""
        return self.call(Pack, tuple(tensors), None if tensors else dtype)

    def unpack(self, sequence: Var) -> list[Var]:
        """The tensors of a sequence. It declines unless each is known."""
        type_ = sequence.type
        if not isinstance(type_, SequenceType) or type_.tensors is None:
            raise Declined("the tensors of the sequence are not known one by one")
        if isinstance(sequence.value, Pack) and sequence.value not in self._root.outer:
            return [self._var(value) for value in sequence.value.inputs]
        return self.call_all(Unpack, sequence, len(type_.tensors)) if type_.tensors else []

    def _trace(
        self, function: Callable[..., Any], types: Sequence[Type], given: Claim = True
    ) -> _Trace:
        scope, engine = Scope(Graph(), self._scope), self._engine
        with self._within(scope), engine.context.supposing(given):
            pulls = [scope.graph.load(Pull()) for _ in types]
            for pull, type_ in zip(pulls, types, strict=True):
                engine.bind(pull, type_)
            scope.values += pulls
            answer = function(*map(self._var, pulls))
            results = [self.asarray(leaf) for leaf in _leaves(answer)]
            pushes = [self._emit(Push(self._value(x))) for x in results]
            return _Trace(scope, answer, [engine.context.type(push) for push in pushes])

    def _invariant(
        self, body: Callable[..., Any], initial: Sequence[Var], rest: Sequence[Type]
    ) -> tuple[_Trace, list[Type]]:
        """A trace of a loop's body, on carried types that hold on every trip."""
        types = [self.reasoner.type(x.value) for x in initial]
        changing: set[Dim] = set()

        def merged(guess: Dim, found: Dim) -> Dim:
            if guess not in changing and not self.proves(equal(guess, found)):
                changing.add(guess := self.reasoner.fresh())
            return guess

        while True:
            trace = self._trace(body, [*types, *rest])
            weaker = [join(old, new, merged) for old, new in zip(types, trace.types, strict=False)]
            if weaker == types[: len(weaker)]:
                return trace, types
            self._engine.forget_region(trace.scope.graph)
            types[: len(weaker)] = weaker

    def _close(self, traces: Sequence[_Trace]) -> tuple[Value, ...]:
        """Give the regions the same captured inputs, after their own, and return those values."""
        live = [set(active_nodes(trace.scope.graph)) for trace in traces]
        captured = {
            outer: None
            for trace, nodes in zip(traces, live, strict=True)
            for outer, pull in trace.scope.captured.items()
            if pull in nodes
        }
        for trace, nodes in zip(traces, live, strict=True):
            graph, known = trace.scope.graph, trace.scope.captured
            self._engine.forget_region(graph)
            own = [pull for pull in graph.inputs if pull not in known.values()]
            last = [known.get(outer) or Pull() for outer in captured]
            body = [
                node for node in graph.release() if node in nodes and not isinstance(node, Pull)
            ]
            for node in (*own, *last, *body):
                graph.load(node)
        return tuple(captured)
