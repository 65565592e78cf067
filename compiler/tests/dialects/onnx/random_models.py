"""Random small ONNX models with symbolic dims, and their runs in two independent runtimes.

loco has no part in building them: a node stays only if onnxruntime can run it.
"""

import contextlib
import functools
import warnings

import numpy as np
import onnx
import onnxruntime
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

onnxruntime.set_default_logger_severity(4)

SYMBOLS = ("a", "b", "c")
INT64_MAX = 2**63 - 1


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def feeds(model, sizes):
    """Inputs of the given sizes, the same each time, with zeros and repeats among the values."""
    generator = np.random.default_rng(0)
    result = {}
    for info in model.graph.input:
        shape = [
            sizes[d.dim_param] if d.dim_param else d.dim_value
            for d in info.type.tensor_type.shape.dim
        ]
        result[info.name] = generator.integers(-2, 3, shape).astype(np.float32)
    return result


def valid_runs(model, all_sizes):
    """`(sizes, outputs by name)` for each run on whose shapes both runtimes agree."""
    names, runtime = [output.name for output in model.graph.output], session(model)
    reference = ReferenceEvaluator(model)
    for sizes in all_sizes:
        try:
            with warnings.catch_warnings(action="ignore"):
                others = reference.run(None, feeds(model, sizes))
                if _has_empty_einsum(
                    model, feeds(model, sizes) | dict(zip(names, others, strict=True))
                ):
                    continue
                outputs = runtime.run(None, feeds(model, sizes))
        except Exception:
            continue
        if list(map(np.shape, outputs)) == list(map(np.shape, others)):
            yield sizes, dict(zip(names, outputs, strict=True))


def _has_empty_einsum(model, arrays):
    """onnxruntime does not survive one."""
    operands = [
        name for node in model.graph.node if node.op_type == "Einsum" for name in node.input
    ]
    return any(not arrays[name].size for name in operands)


def random_sizes(random, base, count):
    """The sizes at which a model was built, and variations of them with 0 and 1."""
    choices = (0, 0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 12)
    varied = [
        {
            name: size if random.random() < 0.4 else random.choice(choices)
            for name, size in base.items()
        }
        for _ in range(count)
    ]
    return [base, *varied]


def models():
    """A strategy for `(model, sizes to run it at)`. Every computed tensor is an output."""
    return st.randoms(use_true_random=True).map(random_model)


def random_model(random, steps=7):
    builder = Builder(random)
    for _ in range(4 * steps):
        steps -= builder.attempt(random.choice(STEPS))
        if not steps:
            break
    return builder.model(), random_sizes(random, builder.sizes, 10)


class Builder:
    def __init__(self, random):
        self.random, self.nodes, self.initializers, self.count = random, [], [], 0
        self.opset = random.choice((13, 18, 21))
        self.sizes = {name: random.randint(2, 6) for name in SYMBOLS}
        self.inputs, self.outputs = [], []
        for index in range(random.randint(1, 3)):
            dims = [
                random.choice((*SYMBOLS, *SYMBOLS, 1, 2, 4)) for _ in range(random.randint(1, 4))
            ]
            self.inputs.append(helper.make_tensor_value_info(f"x{index}", TensorProto.FLOAT, dims))
        self.arrays = feeds(self.model(), self.sizes)
        self.attempt(lambda b: b.add("Relu", "x0"))

    def model(self):
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "random", self.inputs, outputs, self.initializers)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10
        )

    def attempt(self, step):
        lengths = [len(items) for items in (self.nodes, self.initializers, self.outputs)]
        with contextlib.suppress(Exception):
            step(self)
            results = session(self.model()).run(None, feeds(self.model(), self.sizes))
            if all(result.size < 3000 and result.ndim < 6 for result in results):
                self.arrays.update(zip(self.outputs, results, strict=True))
                return True
        for items, length in zip(
            (self.nodes, self.initializers, self.outputs), lengths, strict=True
        ):
            del items[length:]
        return False

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def add(self, op, *inputs, outputs=1, is_output=True, **attributes):
        names = [self.name() for _ in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        self.outputs += names * is_output
        return names[0]

    def constant(self, value, dtype=np.int64):
        self.initializers.append(numpy_helper.from_array(np.array(value, dtype), self.name()))
        return self.initializers[-1].name

    def tensor(self, *ranks):
        """A float tensor, more often a recent one, and its shape at the base sizes."""
        names = [
            n
            for n, x in self.arrays.items()
            if x.dtype == np.float32 and (not ranks or x.ndim in ranks)
        ]
        name = self.random.choice(names[-3:] if self.random.random() < 0.5 else names)
        return name, self.arrays[name].shape

    def axis(self, shape):
        return self.random.randrange(-len(shape), len(shape))

    def dim(self, name, axis):
        return self.add("Gather", self.add("Shape", name), self.constant([axis]))

    def size(self, depth=2):
        """An int64 tensor of one element, computed from sizes."""
        random = self.random
        kind = random.random()
        if kind < 0.15:
            return self.constant([random.randint(-3, 6)])
        if kind < 0.55 or not depth:
            name, shape = self.tensor(1, 2, 3, 4)
            return self.dim(name, self.axis(shape))
        x, y = (
            self.size(depth - 1),
            self.size(depth - 1) if kind < 0.7 else self.constant([random.randint(1, 4)]),
        )
        choice = random.choice(
            ["Add", "Sub", "Mul", "Min", "Max", "Div", "Mod", "Neg", "Where", "float"]
        )
        if choice in ("Div", "Mod"):  # onnxruntime does not survive an integer division by zero
            return self.add(choice, x, self.constant([random.choice([-3, 2, 3, 4])]))
        if choice == "Neg":
            return self.add(random.choice(["Neg", "Abs"]), x)
        if choice == "Where":
            return self.add("Where", self.flag(), x, y)
        if choice == "float":
            factor = self.constant(
                [random.choice([0.5, 0.75, 1.5, 3, 0.1, 1 / 3, 0.7])], np.float32
            )
            scaled = self.add(
                random.choice(["Mul", "Div", "Add"]), self.add("Cast", x, to=1), factor
            )
            return self.add(
                "Cast", self.add(random.choice(["Floor", "Ceil", "Identity"]), scaled), to=7
            )
        return self.add(choice, x, y)

    def flag(self):
        return self.add(
            self.random.choice(["Less", "Equal", "GreaterOrEqual"]), self.size(0), self.size(1)
        )

    def scalar(self, depth=1):
        return self.add("Squeeze", self.size(depth))

    def sizes_of(self, parts):
        return self.add("Concat", *parts, axis=0)

    def subgraph(self, inputs, build):
        outer, self.nodes, listed = self.nodes, [], len(self.outputs)
        try:
            outputs = [onnx.ValueInfoProto(name=self.add("Identity", name)) for name in build()]
            return helper.make_graph(self.nodes, self.name(), inputs, outputs)
        finally:
            self.nodes = outer
            del self.outputs[listed:]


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
    if all(first + second):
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


def _one_step(b):
    b.random.choice([broadcast, concat, slice_, reshape, fill, axes, pad])(b)
    return [b.nodes[-1].output[0]]


@step
def branch(b):
    flag = b.flag()
    then_branch, else_branch = (b.subgraph([], lambda: _one_step(b)) for _ in range(2))
    b.add("If", flag, then_branch=then_branch, else_branch=else_branch)


@step
def loop(b):
    x, shape = b.tensor()
    index, going, carried, axis = b.name(), b.name(), b.name(), b.axis(shape)
    info = helper.make_tensor_value_info
    formal = [info(index, 7, []), info(going, 9, []), info(carried, 1, None)]
    bound, kind = b.scalar(0), b.random.randrange(4)

    def body():
        if kind == 0:
            result = b.add(
                "Slice", carried, b.constant([1]), b.constant([INT64_MAX]), b.constant([axis])
            )
        elif kind == 1:
            result = b.add("Add", carried, b.tensor()[0])
        else:
            result = b.add("Concat", carried, carried if kind == 2 else x, axis=axis)
        return [
            going if b.random.random() < 0.5 else b.add("Less", index, bound),
            result,
            b.add("Shape", result),
        ]

    limit = b.add("Min", b.scalar(), b.constant(4))
    b.add("Loop", limit, b.constant(True, np.bool_), x, body=b.subgraph(formal, body), outputs=2)
