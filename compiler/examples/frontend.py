"""A small frontend: it runs plain Python tensor code on stand-ins, and records a loco graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NoReturn, TypeAlias

from transformer_ops import CausalSoftmax, Rotary

import loco
from loco.dialects import canonical
from loco.symbolic import DimLike

Operand: TypeAlias = "Tensor | int | float"
Index: TypeAlias = "Tensor | int | slice | None"


class Scope:
    """The graph that is being traced: the function's own, or the body of a loop in it."""

    def __init__(self, graph: loco.Graph) -> None:
        self.graph = graph
        self.captured: dict[Tensor, loco.Value] = {}

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _scope.set(self)
        try:
            yield
        finally:
            _scope.reset(token)


_scope: ContextVar[Scope] = ContextVar("scope")


def _users_line() -> loco.Location:
    """Errors should point at the traced code, not at this file."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    assert frame is not None
    return loco.Location(frame.f_code.co_filename, frame.f_lineno)


def _emit_all(node: loco.Node) -> list[Tensor]:
    graph = _scope.get().graph
    with graph.located(_users_line()):
        return [Tensor(value) for value in graph.add(node).results]


def _emit(node: loco.Op) -> Tensor:
    return _emit_all(node)[0]


def _value(operand: Operand) -> loco.Value:
    """The operand as a value of the current graph. A loop's body gets outer ones as inputs."""
    if not isinstance(operand, Tensor):
        dtype = loco.int64 if isinstance(operand, int) else loco.float32
        return _emit(canonical.ConstGen(loco.Tensor(operand, dtype))).value
    scope = _scope.get()
    if operand.value.node.graph is scope.graph:
        return operand.value
    if operand not in scope.captured:
        scope.captured[operand] = _emit(loco.Pull()).value
    return scope.captured[operand]


def _vector(items: Sequence[Operand]) -> loco.Value:
    return _emit(canonical.Stack([_value(item) for item in items])).value


def _operator(
    make: Callable[[loco.Value, loco.Value], loco.Op],
) -> Callable[[Tensor, Operand], Tensor]:
    return lambda lhs, rhs: _emit(make(_value(lhs), _value(rhs)))


class Tensor:
    """Stands in for an array while a function is traced. A size is a scalar tensor."""

    def __init__(self, value: loco.Value) -> None:
        self.value = value

    __add__ = __radd__ = _operator(canonical.EltwiseAdd)
    __mul__ = __rmul__ = _operator(canonical.EltwiseMul)
    __sub__ = _operator(canonical.EltwiseSub)
    __truediv__ = _operator(canonical.EltwiseDiv)
    __floordiv__ = _operator(canonical.EltwiseFloorDiv)
    __matmul__ = _operator(canonical.BatchMatMul)
    __lt__ = _operator(canonical.Less)

    def __bool__(self) -> NoReturn:
        raise TypeError("a traced tensor has no truth value")

    def __iter__(self) -> NoReturn:
        raise TypeError("a traced tensor has no fixed length: use `loop`")

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Tensor:
        """Indexes with slices, scalars and None."""
        result, axis = self, 0
        for index in key if isinstance(key, tuple) else (key,):
            if index is None:
                result = _emit(canonical.Unsqueeze(_value(result), axis))
            elif not isinstance(index, slice):
                result = _emit(canonical.Gather(_value(result), _value(index), axis))
                continue
            elif index != slice(None):
                start, stop = (
                    None if x is None else _vector([x]) for x in (index.start, index.stop)
                )
                step = 1 if index.step is None else index.step
                result = _emit(canonical.Slice(_value(result), axis, start, stop, step))
            axis += 1
        return result

    def size(self, axis: int) -> Tensor:
        return _emit(canonical.Shape(_value(self)))[axis]

    def reshape(self, *sizes: Tensor | int) -> Tensor:
        return _emit(canonical.Reshape(_value(self), _vector(sizes)))

    def permute(self, *axes: int) -> Tensor:
        return _emit(canonical.TensorTranspose(_value(self), axes))


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    return _emit(canonical.TensorConcat([_value(part) for part in parts], axis))


def rotary(x: Tensor, offset: Tensor | int) -> Tensor:
    return _emit(Rotary(_value(x), _value(offset)))


def causal_softmax(scores: Tensor) -> Tensor:
    return _emit(CausalSoftmax(_value(scores)))


def loop(
    count: Tensor | int, step: Callable[..., Sequence[Tensor]], *state: Tensor
) -> list[Tensor]:
    """`for i in range(count): state = step(i, *state)`, traced once however long it runs."""
    body, condition = Scope(loco.Graph()), Scope(loco.Graph())
    with body.entered():
        index, *carried, _ = _parameters(len(state) + 2)
        for result in (index + 1, *step(index, *carried)):
            _emit(loco.Push(_value(result)))
    with condition.entered():
        parameters = _parameters(len(body.graph.inputs))
        _emit(loco.Push(_value(parameters[0] < parameters[len(state) + 1])))
    initial = [_value(0), *map(_value, state)]
    captured = [_value(count), *map(_value, body.captured)]
    return _emit_all(canonical.While(initial, captured, condition.graph, body.graph))[1:]


def _parameters(count: int) -> list[Tensor]:
    return [_emit(loco.Pull()) for _ in range(count)]


def trace(function: Callable[..., dict[str, Tensor]], **shapes: Sequence[DimLike]) -> loco.Graph:
    """The typed graph of a function of float32 tensors, given the shape of each.

    Raises:
        loco.ShapeError: If the shapes do not fit, with the line of `function` at fault.
    """
    graph = loco.Graph(function.__name__)
    with Scope(graph).entered(), graph.located(_users_line()):
        inputs = {
            name: Tensor(graph.input(name, loco.float32, dims)) for name, dims in shapes.items()
        }
        for name, result in function(**inputs).items():
            graph.output(name, result.value)
    loco.apply(*loco.provided_rules()).to(graph)
    return graph
