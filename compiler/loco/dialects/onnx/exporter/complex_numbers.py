"""Turns complex tensors, which no ONNX runtime computes with, into pairs of floats.

The builder follows the pairs through views. The patterns here take them through the rest.
"""

from loco import Declined, Graph, Node, Pull, Push, TensorType, Var
from loco.dialects import canonical as c
from loco.dialects.canonical.complex_numbers import PART_DTYPES
from loco.ir import walk
from loco.rewrite import Pattern, PatternPass, Replacement, Rewriter


def legalize_complex(rewriter: Rewriter) -> None:
    """Compute with pairs, and give each complex input and output a last axis of them."""
    graph = rewriter.root
    _pair_interface(graph, rewriter)
    if any(isinstance(node, c.AsReal | c.AsComplex) for node in walk(graph)):
        rewriter.forget()
        PatternPass("Pairs", _PATTERNS).rewrite(rewriter)


def _pair_interface(graph: Graph, rewriter: Rewriter) -> None:
    interface: list[Pull | Push] = [*graph.inputs, *graph.outputs]
    for node, type_ in [(node, rewriter.type_of(node)) for node in interface]:
        if not isinstance(type_, TensorType) or type_.dtype not in PART_DTYPES:
            continue
        pairs = TensorType(PART_DTYPES[type_.dtype], None)
        if isinstance(node, Push):
            graph.update(node, value=graph.add(c.AsReal(node.value)), type=pairs)
        else:
            node.type = pairs if node.shape is None else pairs.with_dims((*type_.dims, 2))
            numbers = graph.add(c.AsComplex(node))
            graph.replace(node, numbers, keep=[numbers])


def _pairs(node: Node, rewriter: Rewriter) -> list[Var]:
    """The pairs of each complex operand of a node with a complex result."""
    if rewriter.tensor(node.results[0]).dtype not in PART_DTYPES:
        raise Declined("the result is not complex")
    b = rewriter.builder
    return [b.as_real(b[x]) for x in node.operands if b[x].dtype in PART_DTYPES]


def _as_real(node: c.AsReal, rewriter: Rewriter) -> Replacement:
    pairs = rewriter.builder.as_real(rewriter.builder[node.input])
    return None if isinstance(pairs.value, c.AsReal) else pairs


def _shape(node: c.Shape, rewriter: Rewriter) -> Replacement:
    if rewriter.tensor(node.input).dtype not in PART_DTYPES:
        return None
    b = rewriter.builder
    return b.call(c.Shape, b.as_real(b[node.input]), node.dtype)[:-1]


def _cast(node: c.Cast, rewriter: Rewriter) -> Replacement:
    if node.dtype not in PART_DTYPES:
        return None
    b = rewriter.builder
    return b.from_parts(b[node.input].astype(PART_DTYPES[node.dtype]), 0)


def _fill(node: c.Fill, rewriter: Rewriter) -> Replacement:
    [pair], b = _pairs(node, rewriter), rewriter.builder
    return b.as_complex(b.broadcast_to(pair, (*rewriter.dims(node), 2)))


def _join(node: c.TensorConcat | c.Stack, rewriter: Rewriter) -> Replacement:
    pairs, b = _pairs(node, rewriter), rewriter.builder
    return b.as_complex(b.call(type(node), pairs, node.axis % len(rewriter.dims(node))))


def _split(node: c.Split, rewriter: Rewriter) -> Replacement:
    [pairs], b = _pairs(node, rewriter), rewriter.builder
    pieces = b.call_all(c.Split, pairs, node.count, node.axis % (pairs.ndim - 1), node.sizes)
    return [b.as_complex(piece) for piece in pieces]


def _sum(node: c.TensorReduce, rewriter: Rewriter) -> Replacement:
    if node.func not in ("sum", "mean"):
        return None
    [pairs], b = _pairs(node, rewriter), rewriter.builder
    axes = node.positions(pairs.ndim - 1)
    return b.as_complex(b.call(c.TensorReduce, pairs, axes, node.func, node.keep_dims))


def _each_part(
    node: c.Pad | c.Select | c.Tile | c.ScatterND | c.Scatter | c.GatherND | c.TakeAlongAxis,
    rewriter: Rewriter,
) -> Replacement:
    """What moves numbers can move their real parts, and then their imaginary ones."""
    pairs, b = _pairs(node, rewriter), rewriter.builder
    operands = [x for x in node.operands if b[x].dtype in PART_DTYPES]

    def moved(index: int) -> Var:
        parts = {x: pair[..., index].value for x, pair in zip(operands, pairs, strict=True)}
        fields = node.schema.with_operands(node, lambda x: parts.get(x, x))
        return b[rewriter.add_edited(node, **fields)]

    if isinstance(node, c.ScatterND) and node.combine not in ("replace", "add"):
        return None
    return b.from_parts(moved(0), moved(1))


def _product(node: c.EltwiseMul | c.BatchMatMul, rewriter: Rewriter) -> Replacement:
    (p, q), (r, s) = [(pairs[..., 0], pairs[..., 1]) for pairs in _pairs(node, rewriter)]
    b, times = rewriter.builder, type(node)
    real = b.call(times, p, r) - b.call(times, q, s)
    return b.from_parts(real, b.call(times, p, s) + b.call(times, q, r))


def _linear(node: c.EltwiseAdd | c.EltwiseSub | c.EltwiseNeg, rewriter: Rewriter) -> Replacement:
    pairs = _pairs(node, rewriter)
    return rewriter.builder.as_complex(rewriter.builder.call(type(node), *pairs))


_PATTERNS: list[Pattern] = [
    *(_as_real, _shape, _cast, _fill, _join, _split, _sum, _each_part, _product, _linear)
]
