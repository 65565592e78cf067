"""Random canonical graphs, each with one valid run that plain numpy worked out."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np
from hypothesis import strategies as st

from loco.dialects import canonical as ops
from loco.ir import Graph, Node, Pull, Push, Value
from loco.symbolic import Dim, Symbol, evaluate
from loco.testing.strategies import NAMES, shapes, sizes
from loco.text import to_text
from loco.types import Array, Tensor, TensorType
from loco.types.dtypes import float32

T = TypeVar("T")

_MAX_RANK = 5
_MAX_ELEMENTS = 2000


@attrs.frozen(repr=False)
class Sample:
    """A graph that has not been inferred, and one valid run of it.

    Attributes:
        sizes: The size of each named dim in the run.
        arrays: What each value of the top graph is in the run, by numpy alone.
    """

    graph: Graph
    sizes: dict[str, int]
    arrays: dict[Value, Array]

    @property
    def inputs(self) -> dict[str, Array]:
        """The run's inputs, as the interpreter takes them."""
        return {pull.label: self.arrays[pull] for pull in self.graph.inputs}

    @property
    def outputs(self) -> list[Array]:
        """The run's outputs, in order."""
        return [self.arrays[push] for push in self.graph.outputs]

    def __repr__(self) -> str:
        return f"{to_text(self.graph)}# run with {self.sizes}"


@st.composite
def graphs(draw: st.DrawFn, *, max_steps: int = 10, min_size: int = 0) -> Sample:
    """Graphs of arithmetic, views, slices, joins, shape chains, branches and loops.

    They have constants, dead nodes and repeated nodes, and empty tensors unless `min_size` > 0.
    A graph is valid for its sample's sizes, and often not for others.
    """
    builder = _Builder(draw, draw(sizes(min_size=min_size, max_size=min_size + 4)), min_size)
    for _ in range(draw(st.integers(1, 2))):
        builder.input(draw(shapes(builder.dims, min_rank=1, max_rank=3)))
    for _ in range(draw(st.integers(1, max_steps))):
        step, x = builder.pick(_STEPS), builder.pick(builder.pool[::-1])
        step(builder, x, builder.arrays[x])
    outputs = [builder.pool[-1], *draw(st.lists(st.sampled_from(builder.pool), max_size=2))]
    for index, value in enumerate(outputs):
        builder.arrays[builder.graph.output(f"y{index}", value)] = builder.arrays[value]
    return Sample(builder.graph, builder.sizes, builder.arrays)


class _Builder:
    """Adds nodes, and keeps the float tensors that later steps may read in `pool`."""

    def __init__(self, draw: st.DrawFn, run: dict[str, int], min_size: int) -> None:
        self.draw, self.sizes, self.min_size = draw, run, min_size
        self.graph = Graph()
        self.arrays: dict[Value, Array] = {}
        self.pool: list[Value] = []
        self.dims: st.SearchStrategy[Dim] = st.sampled_from([*map(Symbol, NAMES), 1, 2, 3, 4])
        self._random = np.random.default_rng(0)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.draw(st.integers(0, len(options) - 1))]

    def axis(self, rank: int) -> int:
        return self.draw(st.integers(-rank, rank - 1))

    def add(self, node: Node, *results: Any) -> Value:
        for value, result in zip(self.graph.add(node).results, results, strict=True):
            array = self.arrays[value] = np.asarray(result)
            is_modest = array.size <= _MAX_ELEMENTS and 1 <= array.ndim <= _MAX_RANK
            is_tame = array.dtype == np.float32 and np.abs(array).max(initial=0) < 100
            if is_modest and is_tame and array.size >= min(self.min_size, 1):
                self.pool.append(value)
        return node.results[0]

    def noise(self, shape: Sequence[int]) -> Array:
        return np.asarray(self._random.integers(-8, 9, shape) / 4, np.float32)

    def input(self, dims: Sequence[Dim]) -> Value:
        pull = Pull(TensorType(float32, dims), name=f"x{len(self.graph.inputs)}")
        self.add(pull, self.noise([evaluate(dim, self.sizes) for dim in dims]))
        if dims and pull not in self.pool:
            self.pool.append(pull)
        return pull

    def constant(self, data: Any) -> Value:
        return self.add(ops.ConstGen(Tensor(data)), data)

    def of_shape(self, shape: Sequence[int]) -> Value:
        """An earlier value, a constant or a new input, whose names may fit only in this run."""
        earlier = [value for value in self.pool if self.arrays[value].shape == tuple(shape)]
        source = self.pick(["earlier"] * 2 * bool(earlier) + ["constant", "input"])
        if source != "input":
            return self.pick(earlier) if source == "earlier" else self.constant(self.noise(shape))
        return self.input([self.pick(self._spellings(size)) for size in shape])

    def _spellings(self, size: int) -> list[Dim]:
        return [*[Symbol(name) for name in NAMES if self.sizes[name] == size], size]

    def sizes_of(self, x: Value, axes: int | list[int]) -> Value:
        shape, indices = np.array(self.arrays[x].shape, np.int64), np.array(axes, np.int64)
        whole = self.add(ops.Shape(x), shape)
        return self.add(ops.Gather(whole, self.constant(indices)), shape[indices])


def _unary(b: _Builder, x: Value, array: Array) -> None:
    options: list[tuple[Callable[[Value], Node], Array]] = [
        (ops.ReLU, np.maximum(array, 0)),
        (ops.Forward, array),
        (ops.EltwiseNeg, -array),
        (ops.Tanh, np.tanh(array)),
    ]
    make, result = b.pick(options)
    for _ in range(b.pick([1, 1, 2])):
        b.add(make(x), result)


def _binary(b: _Builder, x: Value, array: Array) -> None:
    options: list[tuple[Callable[[Value, Value], Node], np.ufunc]] = [
        (ops.EltwiseAdd, np.add),
        (ops.EltwiseSub, np.subtract),
        (ops.EltwiseMul, np.multiply),
        (ops.EltwiseMax, np.maximum),
    ]
    make, function = b.pick(options)
    tail = array.shape[b.draw(st.integers(0, array.ndim)) :]
    y = b.of_shape([b.pick([size, size, 1]) for size in tail])
    b.add(make(x, y), function(array, b.arrays[y]))


def _transpose(b: _Builder, x: Value, array: Array) -> None:
    perm = tuple(b.draw(st.permutations(range(array.ndim))))
    b.add(ops.TensorTranspose(x, perm), array.transpose(perm))


def _concat(b: _Builder, x: Value, array: Array) -> None:
    axis, shape = b.axis(array.ndim), list(array.shape)
    shape[axis] = b.pick([shape[axis], *b.sizes.values()])
    y = b.of_shape(shape)
    b.add(ops.TensorConcat((x, y), axis), np.concatenate([array, b.arrays[y]], axis))


def _split(b: _Builder, x: Value, array: Array) -> None:
    axis = b.axis(array.ndim)
    count = 1 if array.shape[axis] % 2 else 2
    b.add(ops.Split(x, count, axis), *np.split(array, count, axis))


def _slice(b: _Builder, x: Value, array: Array) -> None:
    axis, step = b.axis(array.ndim), b.pick([1, 1, 2, -1])
    ends = [b.draw(st.none() | st.integers(-3, 4)) for _ in range(2)]
    start, stop = (None if end is None else b.constant(np.array([end])) for end in ends)
    kept = np.arange(array.shape[axis])[ends[0] : ends[1] : step]
    b.add(ops.Slice(x, axis, start, stop, step), array.take(kept, axis))


def _unsqueeze(b: _Builder, x: Value, array: Array) -> None:
    axis = b.axis(array.ndim + 1)
    wider = b.add(ops.Unsqueeze(x, axis), np.expand_dims(array, axis))
    if b.draw(st.booleans()):
        b.add(ops.Squeeze(wider, axis), array)


def _reshape(b: _Builder, x: Value, array: Array) -> None:
    kept = b.draw(st.integers(0, array.ndim - 1))
    if 0 in array.shape[:kept]:
        target = b.sizes_of(x, list(reversed(range(array.ndim))))
    elif not kept:
        b.add(ops.FixedReshape(x, (-1,)), array.ravel())
        return
    else:
        parts = b.sizes_of(x, list(range(kept))), b.constant(np.array([-1]))
        target = b.add(ops.TensorConcat(parts), np.array([*array.shape[:kept], -1]))
    b.add(ops.Reshape(x, target), array.reshape(b.arrays[target]))


def _reduce(b: _Builder, x: Value, array: Array) -> None:
    axis, keep = b.axis(array.ndim), b.draw(st.booleans())
    b.add(ops.TensorReduce(x, axis, "sum", keep), array.sum(axis, keepdims=keep))


def _matmul(b: _Builder, x: Value, array: Array) -> None:
    y = b.of_shape([array.shape[-1], b.pick([2, *b.sizes.values()])])
    b.add(ops.BatchMatMul(x, y), array @ b.arrays[y])


def _pad(b: _Builder, x: Value, array: Array) -> None:
    padding = tuple([b.pick([(0, 0), (1, 0), (1, 2)]) for _ in array.shape])
    b.add(ops.TensorConstantPad(x, padding), np.pad(array, padding))


def _branch(b: _Builder, x: Value, array: Array) -> None:
    size, limit = b.sizes_of(x, 0), b.constant(np.int64(2))
    flag = b.add(ops.Less(size, limit), len(array) < 2)
    doubled = _region(1, lambda g, x: [g.add(ops.TensorConcat((x, x)))])
    negated = _region(1, lambda g, x: [g.add(ops.EltwiseNeg(x))])
    result = np.concatenate([array, array]) if len(array) < 2 else -array
    b.add(ops.If(flag, (x,), doubled, negated), result)


def _loop(b: _Builder, x: Value, array: Array) -> None:
    def body(g: Graph, trip: Value, grown: Value, _: Value, piece: Value) -> list[Value]:
        one = g.add(ops.ConstGen(Tensor(np.int64(1))))
        return [g.add(ops.EltwiseAdd(trip, one)), g.add(ops.TensorConcat((grown, piece)))]

    count = b.sizes_of(b.graph.inputs[0], 0)
    test = _region(4, lambda g, trip, grown, count, piece: [g.add(ops.Less(trip, count))])
    loop = ops.While((b.constant(np.int64(0)), x), (count, x), test, _region(4, body))
    b.add(loop, b.arrays[count], np.concatenate([array] * (1 + int(b.arrays[count]))))


def _region(count: int, build: Callable[..., list[Value]]) -> Graph:
    graph = Graph()
    for value in build(graph, *[graph.add(Pull()) for _ in range(count)]):
        graph.add(Push(value))
    return graph


_STEPS = (
    *(_unary, _binary, _transpose, _concat, _split, _slice, _unsqueeze),
    *(_reshape, _reduce, _matmul, _pad, _branch, _loop),
)
