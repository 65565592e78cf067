"""Checks the arrays that enter and leave a run against what the graph declares."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from loco.errors import LocoError
from loco.inference import Constraint
from loco.interpreter.errors import RunError
from loco.ir import Graph, Pull, Push
from loco.symbolic import Condition, Facts, Symbol, equal, symbols_of
from loco.symbolic.solving import nearest_sizes
from loco.types import Array, DType, Tensor, TensorType

Inputs: TypeAlias = Mapping[Any, Any] | Sequence[Any]

_CONVERTIBLE = {
    "bool": ("bool", "int", "uint", "float", "complex"),
    "int": ("int", "uint", "float", "complex"),
    "uint": ("int", "uint", "float", "complex"),
    "float": ("float", "complex"),
}


def input_arrays(graph: Graph, inputs: Inputs) -> dict[Pull, Array]:
    """The given inputs as read-only arrays, in the graph's order."""
    pulls = graph.inputs
    if isinstance(inputs, Mapping):
        known: dict[Any, Pull] = {key: pull for pull in pulls for key in (pull, pull.name)}
        for key in inputs:
            if key not in known:
                names = ", ".join(pull.label for pull in pulls) or "none"
                raise RunError(f"the graph has no input {key!r}; it has {names}")
        given = {known[key]: data for key, data in inputs.items()}
    elif not isinstance(inputs, list | tuple):
        raise RunError(f"pass the inputs in a dict or a list, not as {type(inputs).__name__}")
    elif len(inputs) != len(pulls):
        raise RunError(f"the graph has {len(pulls)} inputs, but {len(inputs)} were given")
    else:
        given = dict(zip(pulls, inputs, strict=True))
    return {pull: _as_array(pull, given[pull]) for pull in pulls if pull in given}


def _as_array(pull: Pull, data: Any) -> Array:
    """Python numbers and lists take the declared dtype if it can hold their kind."""
    try:
        array = data.array if isinstance(data, Tensor) else np.asarray(data)
        found, wanted = DType.of(array.dtype), pull.dtype
        if wanted and type(data) in (bool, int, float, complex, list, tuple):
            fits = wanted.kind in _CONVERTIBLE.get(found.kind, (found.kind,))
            if fits or not array.size:
                return Tensor(data, wanted).array
    except (LocoError, ValueError) as error:
        raise RunError(f"input {pull.label!r}: {error}") from None
    view: Array = array.astype(found.numpy, copy=False).view()
    view.flags.writeable = False
    return view


def check_type(facts: Facts, node: Pull | Push, array: Array) -> None:
    """Check an input or output against its declared type, and learn the sizes of its symbols."""
    declared, found = node.type, TensorType(DType.of(array.dtype), array.shape)
    what = f"{'input' if isinstance(node, Pull) else 'output'} {node.label!r}"
    fault = f"{what} must be {declared}, but it is {found}"
    if not isinstance(declared, TensorType) or declared.dtype not in (None, found.dtype):
        raise RunError(fault)
    if declared.known_dims is None:
        return
    if declared.rank != array.ndim:
        raise RunError(fault)
    for dim, size in zip(declared.dims, array.shape, strict=True):
        rest = facts.simplify(dim)
        if rest != size and not facts.learn(equal(rest, size)):
            settled = [symbol for symbol in symbols_of(dim) if symbol not in symbols_of(rest)]
            raise RunError(fault + _sizes(facts, settled))


def check_conditions(
    facts: Facts, declared: Iterable[Condition], constraints: Iterable[Constraint]
) -> None:
    """Check the sizes of the inputs against what was declared of them and what nodes require."""
    claims = [("the graph declares", condition) for condition in declared]
    claims += [(f"{item.node} requires", item.condition) for item in constraints]
    for who, condition in claims:
        if facts.decide(condition) is False:
            every = [each for _, each in claims]
            known = {
                s: n for c in every for s in c.symbols if isinstance(n := facts.simplify(s), int)
            }
            fault = f"{who} {condition}, which these inputs break{_sizes(facts, condition.symbols)}"
            error = RunError(fault)
            if hint := nearest_sizes(every, condition, known):
                error.add_note(hint)
            raise error


def _sizes(facts: Facts, symbols: Iterable[Symbol]) -> str:
    sizes = [(symbol, facts.simplify(symbol)) for symbol in symbols]
    known = [f"{symbol} = {size}" for symbol, size in sizes if isinstance(size, int)]
    return f" ({', '.join(known)})" if known else ""
