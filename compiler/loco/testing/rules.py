"""Checks an op's shape rule against a numpy function."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loco import interpreter
from loco.dialects.canonical import ConstGen
from loco.errors import Declined, LocoError, ShapeError
from loco.inference import ShapeInferenceRule, apply, provided_rules, shape_known, type_of
from loco.ir import Graph, Node, Pull, Value
from loco.passes import lower
from loco.symbolic import DimLike, DimNamer, evaluate, substitute, symbols_of
from loco.testing.soundness import assert_sound
from loco.testing.strategies import sizes
from loco.types import Array, DType, Tensor, TensorType, map_dims
from loco.types.dtypes import float32

Operand: TypeAlias = Sequence[DimLike] | TensorType | Array


def check_rule(
    make: Callable[..., Node],
    function: Callable[..., Any],
    *operands: Operand | st.SearchStrategy[Operand],
    rule: ShapeInferenceRule | None = None,
    max_size: int = 8,
    examples: int = 200,
) -> None:
    """Assert that an op's rule, and its kernel if it has one, agree with a numpy function.

    Each named dim takes sizes from 0 to `max_size`, and the rule sees it now as a symbol and now
    as a number. A run in which `function` raises `ValueError` or `IndexError` is invalid, and
    demands nothing of the rule. The same runs are made each time.

    Args:
        make: Builds the node from one value for each operand. The op's class will often do.
        function: Gives the result, or a list of results, from one array for each operand.
        operands: Each is the shape of a float32 input, such as `["n", 3]`, the `TensorType` of an
            input, a numpy array for a constant, or a strategy for those.
        rule: By default, the one that the op's dialect provides.
    """
    rules = [rule] if rule else provided_rules()
    tally: Counter[str] = Counter()

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def check(data: st.DataObject) -> None:
        drawn = [data.draw(x) if isinstance(x, st.SearchStrategy) else x for x in operands]
        namer = DimNamer()
        specs = [_spec(operand, f"x{index}", namer) for index, operand in enumerate(drawn)]
        dims = [dim for spec in specs if isinstance(spec, TensorType) for dim in spec.dims]
        names = sorted({symbol.name for dim in dims for symbol in symbols_of(dim)})
        run = data.draw(sizes(names, max_size=max_size), label="sizes")
        static = {
            name: run[name] for name in names if data.draw(st.booleans(), label=f"fix {name}")
        }
        random = np.random.default_rng([*run.values(), data.draw(st.integers(0, 3), label="seed")])
        arrays = [_array(spec, run, random) for spec in specs]
        try:
            with np.errstate(all="ignore"):
                answer = function(*[array.copy() for array in arrays])
        except (ValueError, IndexError):
            return
        graph = Graph()
        values = [_operand(graph, spec, static) for spec in specs]
        node = graph.add(make(*values))
        expected = list(map(np.asarray, answer if isinstance(answer, list | tuple) else [answer]))
        tally["valid"] += 1
        if _is_accepted(graph, rules, arrays):
            _compare(graph, node, run, expected)
            _compare_kernel(node, rules, dict(zip(values, arrays, strict=True)), expected)
            tally["known"] += any(map(shape_known, node.results))

    check()
    if not tally["valid"]:
        raise AssertionError("the function refused every input: give shapes that it takes")
    if not tally["known"]:
        raise AssertionError(
            "no shape was ever inferred: pass `rule`, or have the dialect provide it"
        )


def check_expansion(
    make: Callable[..., Node],
    *operands: Operand | st.SearchStrategy[Operand],
    rule: ShapeInferenceRule | None = None,
    max_size: int = 8,
    examples: int = 200,
) -> None:
    """Assert that an op's written rule, and its kernel if it has one, agree with its expansion.

    It is `check_rule`, with a run of the expansion in the place of the numpy function.
    """

    def expanded(*arrays: Array) -> list[Array]:
        graph = Graph()
        node = graph.add(make(*[graph.add(ConstGen(Tensor(array))) for array in arrays]))
        for index, result in enumerate(node.results):
            graph.output(str(index), result)
        try:
            lower(graph, lambda other: other is not node)
            if node.graph is None:
                return interpreter.run(graph, [])
        except LocoError:
            pass
        raise ValueError("the expansion does not take these operands")

    check_rule(make, expanded, *operands, rule=rule, max_size=max_size, examples=examples)


def _spec(operand: Operand, name: str, namer: DimNamer) -> TensorType | Array:
    if isinstance(operand, TensorType | np.ndarray):
        return operand
    return TensorType(float32, namer.dims(name, operand))


def _array(spec: TensorType | Array, run: dict[str, int], random: np.random.Generator) -> Array:
    """Few distinct elements, so that zeros and repeats, on which sizes may depend, are common."""
    if not isinstance(spec, TensorType):
        return spec
    dtype: DType = spec.dtype or float32
    shape = [max(evaluate(dim, run), 0) for dim in spec.dims]
    low = -2 if dtype.is_float else 0
    return np.asarray(random.integers(low, 3, shape)).astype(dtype.numpy)


def _operand(graph: Graph, spec: TensorType | Array, static: dict[str, int]) -> Value:
    if not isinstance(spec, TensorType):
        return graph.add(ConstGen(Tensor(spec)))
    return graph.add(Pull(map_dims(spec, lambda dim: substitute(dim, static))))


def _is_accepted(graph: Graph, rules: Sequence[ShapeInferenceRule], arrays: list[Array]) -> bool:
    try:
        apply(*rules).to(graph)
    except ShapeError as error:
        if "only for empty inputs" in error.reason and not all(array.size for array in arrays):
            return False
        shapes = ", ".join(str(list(array.shape)) for array in arrays)
        raise AssertionError(
            f"the function takes {shapes}, but the rule refuses: {error}"
        ) from None
    return True


def _compare(graph: Graph, node: Node, run: dict[str, int], expected: list[Array]) -> None:
    if len(expected) != len(node.results):
        raise AssertionError(f"the function gives {len(expected)} results, not {len(node.results)}")
    assert_sound(graph, run, dict(zip(node.results, expected, strict=True)))


def _compare_kernel(
    node: Node,
    rules: Sequence[ShapeInferenceRule],
    arrays: dict[Value, Array],
    expected: list[Array],
) -> None:
    operands, types = [arrays[x] for x in node.operands], list(map(type_of, node.operands))
    try:
        computed = interpreter.evaluate(node, operands, rules=rules, types=types)
    except Declined:
        return
    for got, wanted in zip(computed, expected, strict=True):
        message = f"the kernel of {type(node).__name__} and the function disagree"
        if wanted.dtype.kind in "fc":
            tolerance = float(np.finfo(wanted.dtype).eps) ** 0.5
            np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=message)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=message)
