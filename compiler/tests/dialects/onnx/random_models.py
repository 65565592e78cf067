"""Random small ONNX models with symbolic dims, and their runs in onnxruntime.

loco has no part in building them: a node stays only if onnxruntime can run it.
"""

import contextlib

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from random_steps import STEPS

onnxruntime.set_default_logger_severity(4)

SYMBOLS = ("a", "b", "c")


def session(model, *, optimise=False):
    options = onnxruntime.SessionOptions()
    if not optimise:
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


def valid_runs(model, all_sizes, *, optimise=False):
    """`(sizes, outputs by name)` for each run that onnxruntime completes."""
    names = [output.name for output in model.graph.output]
    try:
        runtime = session(model, optimise=optimise)
    except Exception:
        return
    for sizes in all_sizes:
        with contextlib.suppress(Exception):
            yield sizes, dict(zip(names, runtime.run(None, feeds(model, sizes)), strict=True))


def as_exported(model, arrays, random):
    """A copy with fewer outputs, annotated as exporters do: not at all, vaguely, or with the
    sizes of one run, which are stale in any other."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    staleness = random.choice([0, 0, 0.1, 0.5])

    def described(name):
        dims = [size if random.random() < staleness else None for size in arrays[name].shape]
        dtype = helper.np_dtype_to_tensor_dtype(arrays[name].dtype)
        return helper.make_tensor_value_info(name, dtype, dims)

    *inner, last = [info.name for info in model.graph.output]
    del copy.graph.output[:]
    for name in inner:
        if (chance := random.random()) < 0.5:
            (copy.graph.output if chance < 0.25 else copy.graph.value_info).append(described(name))
    copy.graph.output.append(described(last))
    return copy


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


def random_model(random, steps=7):
    """A model in which every computed tensor is an output, and sizes to run it at."""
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
        self.inputs, self.outputs, self.depth = [], [], 0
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
            ["Add", "Sub", "Mul", "Min", "Max", "Div", "Mod", "Neg", "Where", "float", "int32"]
        )
        if choice in ("Div", "Mod"):
            divisor = self.constant([random.choice([-3, 2, 3, 4])])
            return self.add(choice, x, y if random.random() < 0.2 else divisor)
        if choice == "int32":  # it overflows from a size of 6 on
            factor = self.constant([400_000_000], np.int32)
            scaled = self.add("Mul", self.add("Cast", x, to=6), factor)
            return self.add("Cast", self.add("Div", scaled, factor), to=7)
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
        self.depth += 1
        try:
            outputs = [onnx.ValueInfoProto(name=self.add("Identity", name)) for name in build()]
            return helper.make_graph(self.nodes, self.name(), inputs, outputs)
        finally:
            self.nodes, self.depth = outer, self.depth - 1
            del self.outputs[listed:]
