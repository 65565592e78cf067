"""Makes inputs that a graph accepts, at several sizes."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from loco import (
    Array,
    Declined,
    FormatError,
    Graph,
    Literal,
    Pull,
    Symbol,
    TensorType,
    Value,
    conditions,
    equal,
    type_of,
)
from loco.dialects.onnx.ops.broadcasting import Equal
from loco.dialects.onnx.ops.indexing import Gather
from loco.inference import input_symbols
from loco.ir.interfaces import CastOp, IdentityOp, ViewOp
from loco.symbolic import Facts, evaluate, product

Sizes = dict[str, int]

_MAX_VARIED_DIMS = 5
_MAX_SEARCH = 1024
_LARGER = (32, 64, 128, 256, 512, 1024, 4096, 16384, 65536)
_MAX_ELEMENTS = 2**23
_MAX_VIEWS = 4  # between an input and the op that shows what its integers mean


class Sampler:
    """Sizes and data for the inputs of an inferred graph.

    Args:
        optional: The inputs that have defaults, and are fed only if `data` has them.
        data: The user's own arrays. The dims of these never vary.
    """

    def __init__(self, graph: Graph, optional: Collection[str], data: Mapping[str, Array]) -> None:
        self._graph, self._data = graph, dict(data)
        self._pulls = [pull for pull in graph.inputs if pull.name not in {*optional, *data}]
        self._symbols = list(input_symbols(graph))
        self._random = np.random.default_rng(0)
        self._facts = Facts(self._symbols)
        required = [each.claim for each in conditions(graph) if each.kind == "requires"]
        for condition in (*graph.declared, *required):
            self._facts.learn(condition)
        for name, array in data.items():
            self._fit(name, array)

    def _fit(self, name: str, array: Array) -> None:
        types = {pull.name: pull.type for pull in self._graph.inputs}
        if name not in types:
            known = ", ".join(map(str, types))
            raise FormatError(f"there is data for {name!r}, but the inputs are {known}")
        type_ = types[name]
        if not isinstance(type_, TensorType):
            raise FormatError(f"the input {name!r} is {type_}, which an array cannot be")
        dims = array.shape if type_.known_dims is None else type_.known_dims
        if len(dims) != array.ndim or not all(
            map(self._facts.learn, map(equal, dims, array.shape))
        ):
            raise FormatError(
                f"the data for {name!r} is {list(array.shape)}, "
                f"which does not fit {type_} or the model's conditions"
            )
        if type_.dtype is not None and type_.dtype.bits:
            if not np.can_cast(array.dtype, type_.dtype.numpy, "same_kind"):
                raise FormatError(f"the data for {name!r} is {array.dtype}, not {type_.dtype}")
            self._data[name] = array.astype(type_.dtype.numpy)

    def sizes(self) -> Iterator[list[Sizes]]:
        """Two sets in which the dims differ, all ones, and each dim empty.

        Each is moved to the nearest that meets what the graph requires. Each comes with stand-ins
        in which one dim is the sum of the others, as a decoder's mask may have to be.
        """
        symbols = self._symbols
        small = {symbol: 2 + index % 5 for index, symbol in enumerate(symbols)}
        large = {symbol: 17 + 2 * (index % 4) for index, symbol in enumerate(symbols)}
        if len(symbols) > 1:
            large[symbols[0]] = 3  # most likely the batch
        empty = [small | {symbol: 0} for symbol in symbols[:_MAX_VARIED_DIMS]]
        seen = []
        for wanted in (small, large, dict.fromkeys(symbols, 1), *empty):
            rest = symbols[1:_MAX_VARIED_DIMS]
            total = sum(wanted[symbol] for symbol in rest)
            sums = [wanted | {s: total - wanted[s]} for s in rest if wanted[s] and len(rest) > 2]
            choices = list(map(self._nearest, (wanted, *sums)))
            if choices[0] not in seen:
                seen.append(choices[0])
                yield choices

    def larger_sizes(self) -> Iterator[Sizes]:
        """Growing sizes, for as long as the inputs stay small: for each dim alone, and for all."""
        symbols = self._symbols
        groups = [symbols[1:], symbols, *[[symbol] for symbol in symbols[:_MAX_VARIED_DIMS]]]
        shapes = [pull.type.dims for pull in self._pulls if isinstance(pull.type, TensorType)]
        for size, group in itertools.product(
            _LARGER, dict.fromkeys(filter(None, map(tuple, groups)))
        ):
            unequal = {symbol: size * (1 + index % 2) for index, symbol in enumerate(group)}
            for wanted in (unequal, dict.fromkeys(group, size))[: len(group)]:
                sizes = self._nearest(dict.fromkeys(symbols, 1) | wanted, may_repeat=True)
                if all(evaluate(product(dims), sizes) <= _MAX_ELEMENTS for dims in shapes):
                    yield sizes

    def _nearest(self, wanted: dict[Symbol, int], *, may_repeat: bool = False) -> Sizes:
        """Dims that were meant to differ still do where they can, so that a swap of two shows."""
        sizes: dict[Symbol, int] = {}
        with self._facts.scope():
            for symbol, size in wanted.items():
                taken = {
                    n for other, n in sizes.items() if wanted[other] != size and not may_repeat
                }
                sizes[symbol] = _pin(self._facts, symbol, size, taken if size > 1 else ())
        return {symbol.name: size for symbol, size in sizes.items()}

    def inputs(self, sizes: Sizes) -> dict[str, Array]:
        """An array for each input that needs one."""
        return {pull.name or "": self._made_up(pull, sizes) for pull in self._pulls} | self._data

    def _made_up(self, pull: Pull, sizes: Sizes) -> Array:
        """Floats around 1, and integers that suit their use or else are 0 and 1."""
        type_, random = pull.type, self._random
        if not isinstance(type_, TensorType) or type_.dtype is None or type_.known_dims is None:
            raise FormatError(
                f"no data can be made up for the input {pull.name!r}, which is {type_}"
            )
        shape = [max(evaluate(dim, sizes), 0) for dim in type_.known_dims]
        if type_.dtype.is_float:
            data = np.asarray(random.uniform(0.5, 1.5, shape))
        elif type_.dtype.is_integer and (options := _meaningful(pull, self._graph, shape)):
            data = np.asarray(random.choice(options, shape).clip(*type_.dtype.limits))
        else:
            data = np.asarray(random.random(shape) < 0.75)
        return (data.astype(str) if type_.dtype.kind == "string" else data).astype(
            type_.dtype.numpy
        )


def _pin(facts: Facts, symbol: Symbol, wanted: int, avoided: Collection[int]) -> int:
    low, high = facts.bounds(symbol)
    start = max(low or 0, wanted if high is None else min(wanted, high))
    upwards = range(
        start, start + _MAX_SEARCH if high is None else min(start + _MAX_SEARCH, high + 1)
    )
    downwards = range(start - 1, max(start - _MAX_SEARCH, (low or 0) - 1), -1)
    sizes: list[int] = [*upwards, *downwards]
    for size in sorted(sizes, key=avoided.__contains__):
        with facts.scope():
            is_possible = facts.learn(equal(symbol, size))
        if is_possible:
            facts.learn(equal(symbol, size))
            return size
    return start


def _meaningful(pull: Pull, graph: Graph, shape: Sequence[int]) -> Sequence[int]:
    """The rows of the tables that an input indexes, or what a lone number is tested for."""
    values: list[Value] = [pull]
    rows, compared = list[int](), list[int]()
    for _ in range(_MAX_VIEWS):
        readers = [(user, value) for value in values for user in graph.users(value)]
        for user, value in readers:
            table = type_of(user.x) if isinstance(user, Gather) and user.indices is value else None
            if isinstance(user, Gather) and isinstance(table, TensorType) and table.static_dims:
                rows.append(table.static_dims[user.axis])
            for other in user.operands if isinstance(user, Equal) else ():
                with contextlib.suppress(Declined):  # it is in a file that is missing
                    compared += (
                        other.tensor.array.ravel().tolist() if isinstance(other, Literal) else []
                    )
        kinds = ViewOp, CastOp, IdentityOp
        values = [u.results[0] for u, x in readers if isinstance(u, kinds) and u.operands[0] is x]
    return range(min(rows)) if rows else compared if np.prod(shape) == 1 else ()
