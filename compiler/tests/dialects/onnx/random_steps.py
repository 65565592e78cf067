"""The steps of which random models are made. Each adds a few nodes to a builder, `b`."""

import functools

import numpy as np
from onnx import helper

INT64_MAX = 2**63 - 1
STEPS = []


def step(function):
    STEPS.append(function)
    return function


@step
def broadcast(b):
    b.add(b.random.choice(["Add", "Mul", "Max"]), b.tensor()[0], b.tensor()[0])


@step
def concat(b):
    x, shape = b.tensor()
    b.add(
        "Concat",
        x,
        *[b.tensor(len(shape))[0] for _ in range(b.random.randint(0, 2))],
        axis=b.axis(shape),
    )


@step
def matmul(b):
    b.add("MatMul", b.tensor()[0], b.tensor()[0])


@step
def einsum(b):
    equation = b.random.choice(["ij,jk->ik", "...i,...i->...", "ij,kj", "...ij,j->...i", "i,j->ji"])
    (x, first), (y, second) = b.tensor(), b.tensor()
    if "..." not in equation or len(first) == len(second):
        # onnxruntime does not survive an empty operand, so each gets a border.
        x, y = (b.add("Pad", z, b.constant([1] * 2 * len(s))) for z, s in ((x, first), (y, second)))
        b.add("Einsum", x, y, equation=equation)


@step
def transpose(b):
    x, shape = b.tensor()
    b.add("Transpose", x, perm=b.random.sample(range(len(shape)), len(shape)))


@step
def slice_(b):
    x, shape = b.tensor()

    def end():
        if b.random.random() < 0.5:
            return b.size(1)
        return b.constant([b.random.choice([-INT64_MAX, INT64_MAX, -5, -2, -1, 0, 1, 2, 4, 1000])])

    stride = b.constant([b.random.choice([1, 1, 2, 3, -1, -2])])
    b.add("Slice", x, end(), end(), b.constant([b.axis(shape)]), stride)


@step
@step
def reshape(b):
    x, shape = b.tensor()
    parts = [b.dim(x, axis) for axis in range(len(shape))]
    if len(parts) > 1 and b.random.random() < 0.5:
        parts[:2] = [b.add("Mul", *parts[:2])]
    if b.random.random() < 0.4:
        parts[-1:] = [b.add("Div", parts[-1], b.constant([2])), b.constant([2])]
    b.random.shuffle(parts)
    for special in b.random.sample([-1, -1, 0, None, None, None], 2):
        if special is not None:
            parts[b.random.randrange(len(parts))] = b.constant([special])
    if b.random.random() < 0.2:
        parts = [b.size(), b.constant([-1])]
    options = {"allowzero": 1} if b.opset > 13 and b.random.random() < 0.2 else {}
    b.add("Reshape", x, b.sizes_of(parts), **options)


@step
def expand_or_tile(b):
    x, shape = b.tensor()
    parts = [b.size(1) if b.random.random() < 0.5 else b.constant([1]) for _ in shape]
    b.add(b.random.choice(["Expand", "Tile"]), x, b.sizes_of(parts))


@step
def fill(b):
    b.add("ConstantOfShape", b.sizes_of([b.size() for _ in range(b.random.randint(1, 2))]))


@step
def range_(b):
    ends = [b.scalar(), b.scalar(), b.constant(b.random.choice([1, 1, 2, -1, -3]))]
    if b.random.random() < 0.3:
        b.add("Range", *[b.add("Cast", end, to=1) for end in ends])
        return
    positions = b.add("Range", *ends)
    if b.random.random() < 0.5:
        b.add("Cast", positions, to=1)
    else:
        b.add("Gather", b.tensor()[0], b.add("Add", positions, b.size(0)))


@step
def pad(b):
    x, shape = b.tensor()
    parts = [
        b.size(1) if b.random.random() < 0.2 else b.constant([b.random.randint(0, 2)])
        for _ in shape * 2
    ]
    b.add("Pad", x, b.sizes_of(parts))


@step
def split(b):
    x, shape = b.tensor()
    axis, count = b.axis(shape), b.random.randint(2, 3)
    if b.random.random() < 0.5:
        first = b.size(1)
        b.add(
            "Split",
            x,
            b.sizes_of([first, b.add("Sub", b.dim(x, axis), first)]),
            axis=axis,
            outputs=2,
        )
    else:
        b.add(
            "Split", x, axis=axis, outputs=count, **({"num_outputs": count} if b.opset > 13 else {})
        )


@step
def axes(b):
    x, shape = b.tensor()
    op = b.random.choice(["Squeeze", "Unsqueeze", "ReduceSum", "Flatten", "Gather"])
    if op == "Flatten":
        b.add(op, x, axis=b.axis(shape))
    elif op == "Gather":
        b.add(op, x, b.constant(b.random.choice([0, -1, 2, [0, 1], [[1]]])), axis=b.axis(shape))
    else:
        options = {"keepdims": b.random.randint(0, 1)} if op == "ReduceSum" else {}
        b.add(op, x, *[b.constant([b.axis(shape)])] * (b.random.random() < 0.8), **options)


@step
@step
def window(b):
    x, shape = b.tensor(3, 4)
    count, random = len(shape) - 2, b.random
    kernel = [random.randint(1, 4) for _ in range(count)]
    options = {"kernel_shape": kernel, "strides": [random.randint(1, 3) for _ in kernel]}
    if random.random() < 0.3:
        options["auto_pad"] = random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        options["pads"] = [random.randrange(size) for size in kernel * 2]
    op = random.choice(["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
    if op != "AveragePool" and random.random() < 0.3:
        options["dilations"] = [2] * count
    if "Pool" in op:
        b.add(op, x, ceil_mode=random.randint(0, 1), **options)
    else:
        channels = [2, shape[1]] if op == "Conv" else [shape[1], 2]
        b.add(op, x, b.constant(np.ones([*channels, *kernel]), np.float32), **options)


@step
def resize(b):
    x, shape = b.tensor()
    if b.random.random() < 0.5:
        scales = [b.random.choice([1, 1, 2, 0.5, 1.5, 1 / 3, 0.7, 2.1]) for _ in shape]
        b.add("Resize", x, "", b.constant(scales, np.float32))
    else:
        b.add("Resize", x, "", "", b.sizes_of([b.size(1) for _ in shape]))


@step
def blocks(b):
    b.add(b.random.choice(["SpaceToDepth", "DepthToSpace"]), b.tensor(4)[0], blocksize=2)


@step
def by_value(b):
    x, shape = b.tensor()
    op = b.random.choice(["NonZero", "Unique", "TopK", "Compress", "ReduceMax"])
    if op == "NonZero":
        b.add("GatherND", x, b.add("Transpose", b.add(op, x)))
    elif op == "TopK":
        b.add(op, x, b.size(1), axis=b.axis(shape), outputs=2)
    elif op == "Compress":
        b.add(op, x, b.add("Cast", b.tensor(1)[0], to=9), axis=b.axis(shape))
    elif op == "Unique":
        b.add(op, x, outputs=4)
    else:
        top = b.add(
            "Cast", b.add(op, b.add("Clip", x, "", b.constant(9, np.float32)), keepdims=0), to=7
        )
        b.add(
            "Cast",
            b.add("Range", b.constant(0), b.add("Max", top, b.constant(-9)), b.constant(1)),
            to=1,
        )


@step
def sequence(b):
    x, shape = b.tensor()
    add = functools.partial(b.add, is_output=False)
    if b.random.random() < 0.5:
        items = add("SplitToSequence", x, b.constant(b.random.randint(1, 3)), axis=b.axis(shape))
    else:
        items = add("SequenceConstruct", x, b.tensor(len(shape))[0])
    if b.random.random() < 0.5:
        items = add("SequenceInsert", items, b.tensor(len(shape))[0])
    b.add("SequenceLength", items)
    if b.random.random() < 0.5:
        b.add("SequenceAt", items, b.constant(b.random.choice([0, -1])))
    else:
        b.add("ConcatFromSequence", items, axis=b.axis(shape), new_axis=b.random.randint(0, 1))


def _some_steps(b):
    """The body of a subgraph. It need not be valid at the sizes at which it does not run."""
    simple = [broadcast, concat, slice_, reshape, fill, axes, pad, transpose, matmul]
    nested = [branch, loop, scan, squeeze_if_one] if b.depth < 3 else []
    for _ in range(b.random.randint(1, 2)):
        b.random.choice(nested if nested and b.random.random() < 0.3 else simple)(b)
    return b.nodes[-1].output[0]


def _condition(b):
    """Of sizes or, less often, of data."""
    if b.random.random() < 0.7:
        return b.flag()
    total = b.add("ReduceSum", b.tensor()[0], keepdims=0)
    return b.add("Greater", total, b.constant(b.random.choice([0, 1000]), np.float32))


@step
@step
def branch(b):
    flag = _condition(b)
    then_branch, else_branch = (b.subgraph([], lambda: [_some_steps(b)]) for _ in range(2))
    b.add("If", flag, then_branch=then_branch, else_branch=else_branch)


@step
def squeeze_if_one(b):
    """What torch exports for `x.squeeze(axis)`."""
    x, shape = b.tensor()
    axis = b.axis(shape)
    b.add(
        "If",
        b.add("Equal", b.dim(x, axis), b.constant([1])),
        then_branch=b.subgraph([], lambda: [b.add("Squeeze", x, b.constant([axis]))]),
        else_branch=b.subgraph([], lambda: [x]),
    )


def _next_state(b, carried, first, axis):
    kind = b.random.randrange(5)
    if kind == 0:
        return b.add("Slice", carried, b.constant([1]), b.constant([INT64_MAX]), b.constant([axis]))
    if kind < 3:
        return b.add("Add", carried, b.tensor()[0] if kind == 1 else _some_steps(b))
    return b.add("Concat", carried, carried if kind == 3 else first, axis=axis)


@step
@step
def loop(b):
    x, shape = b.tensor()
    index, going, carried, axis = b.name(), b.name(), b.name(), b.axis(shape)
    info, random = helper.make_tensor_value_info, b.random
    declared = random.choice([None, [None] * len(shape)])
    formal = [info(index, 7, []), info(going, 9, []), info(carried, 1, declared)]
    bound, outputs = b.scalar(0), random.randint(1, 2)

    def body():
        result = _next_state(b, carried, x, axis)
        proceeds = going if random.random() < 0.5 else b.add("Less", index, bound)
        extras = [lambda: b.add("Shape", result), lambda: _some_steps(b), lambda: x]
        return [proceeds, result, random.choice(extras)()][: 1 + outputs]

    limit = b.add("Min", b.scalar(), b.constant(4))
    enters = (
        b.constant(True, np.bool_) if random.random() < 0.6 else b.add("Squeeze", _condition(b))
    )
    b.add("Loop", limit, enters, x, body=b.subgraph(formal, body), outputs=outputs)


@step
def scan(b):
    (state, _), (rows, shape) = b.tensor(), b.tensor(1, 2, 3, 4)
    carried, row, info = b.name(), b.name(), helper.make_tensor_value_info

    def body():
        each = b.add("Neg", row) if b.random.random() < 0.5 else _some_steps(b)
        return [b.add("Add", carried, b.add("ReduceSum", row, keepdims=0)), each]

    graph = b.subgraph([info(carried, 1, None), info(row, 1, None)], body)
    options = {"num_scan_inputs": 1, "scan_input_axes": [b.axis(shape)]}
    b.add("Scan", state, rows, body=graph, outputs=2, **options)
