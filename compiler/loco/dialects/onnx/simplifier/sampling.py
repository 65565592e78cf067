"""Makes inputs that a graph accepts, at several sizes."""

import itertools
from collections.abc import Iterator

import numpy as np

from loco import Array, FormatError, Graph, Pull, Symbol, TensorType, conditions, equal
from loco.inference import input_symbols
from loco.symbolic import Facts, evaluate, product

Sizes = dict[str, int]

_MAX_VARIED_DIMS = 5
_MAX_SEARCH = 1024
_LARGER = (32, 64, 128, 256, 512, 1024, 4096, 16384, 65536)
_MAX_ELEMENTS = 2**23


def sample_sizes(graph: Graph) -> Iterator[list[Sizes]]:
    """Sizes for the input dims of an inferred graph: ones, two unequal sets, and each dim empty.

    Each is moved to the nearest that meets what the graph requires. Each comes with stand-ins in
    which one dim is the sum of the others, as a decoder's mask has to be without saying so.
    """
    symbols = list(input_symbols(graph))
    small = {symbol: 2 + index % 5 for index, symbol in enumerate(symbols)}
    large = {symbol: 17 + 2 * (index % 4) for index, symbol in enumerate(symbols)}
    if len(symbols) > 1:
        large[symbols[0]] = 3  # most likely the batch
    empty = [small | {symbol: 0} for symbol in symbols[:_MAX_VARIED_DIMS]]
    facts, seen = _known_of(graph), []
    for wanted in (small, large, dict.fromkeys(symbols, 1), *empty):
        rest = symbols[1:_MAX_VARIED_DIMS]
        total = sum(wanted[symbol] for symbol in rest)
        sums = [wanted | {s: total - wanted[s]} for s in rest if wanted[s] and len(rest) > 2]
        choices = [_nearest(facts, sizes) for sizes in (wanted, *sums)]
        if choices[0] not in seen:
            seen.append(choices[0])
            yield choices


def larger_sizes(graph: Graph) -> Iterator[Sizes]:
    """Growing sizes, for as long as the inputs stay small: for each dim alone, and for all."""
    symbols, facts = list(input_symbols(graph)), _known_of(graph)
    groups = [symbols[1:], symbols, *[[symbol] for symbol in symbols[:_MAX_VARIED_DIMS]]]
    shapes = [pull.type.dims for pull in graph.inputs if isinstance(pull.type, TensorType)]
    for size, group in itertools.product(_LARGER, dict.fromkeys(filter(None, map(tuple, groups)))):
        sizes = _nearest(facts, {symbol: size if symbol in group else 1 for symbol in symbols})
        if all(evaluate(product(dims), sizes) <= _MAX_ELEMENTS for dims in shapes):
            yield sizes


def _known_of(graph: Graph) -> Facts:
    facts = Facts(input_symbols(graph))
    for condition in (
        *graph.declared,
        *[c.claim for c in conditions(graph) if c.kind == "requires"],
    ):
        facts.learn(condition)
    return facts


def _nearest(facts: Facts, wanted: dict[Symbol, int]) -> Sizes:
    with facts.scope():
        return {symbol.name: _pin(facts, symbol, size) for symbol, size in wanted.items()}


def _pin(facts: Facts, symbol: Symbol, wanted: int) -> int:
    low, high = facts.bounds(symbol)
    start = max(low or 0, wanted if high is None else min(wanted, high))
    upwards = range(start, start + _MAX_SEARCH)
    downwards = range(start - 1, max(start - _MAX_SEARCH, -1), -1)
    for size in itertools.chain(upwards, downwards):
        with facts.scope():
            is_possible = facts.learn(equal(symbol, size))
        if is_possible:
            facts.learn(equal(symbol, size))
            return size
    return start


def sample_input(pull: Pull, sizes: Sizes, random: np.random.Generator) -> Array:
    """Data that suits most uses: floats around 1, and integers that are valid as indices."""
    type_ = pull.type
    if not isinstance(type_, TensorType) or type_.dtype is None or type_.known_dims is None:
        raise FormatError(f"no data can be made up for the input {pull.name!r}, which is {type_}")
    shape = [max(evaluate(dim, sizes), 0) for dim in type_.known_dims]
    if type_.dtype.is_float:
        return np.asarray(random.uniform(0.5, 1.5, shape)).astype(type_.dtype.numpy)
    data = np.asarray(random.random(shape) < 0.75)
    return (data.astype(str) if type_.dtype.kind == "string" else data).astype(type_.dtype.numpy)
