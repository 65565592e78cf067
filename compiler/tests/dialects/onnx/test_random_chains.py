"""Random chains of the ops that the simplifier merges, with constants of awkward shapes."""

import contextlib
from random import Random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from random_models import session

from loco.dialects.onnx import simplify

END = 2**63 - 1


class Chain:
    """Each step is tried in onnxruntime, and dropped if it does not run."""

    def __init__(self, seed):
        self.random, self.numbers = Random(seed), np.random.default_rng(seed)
        self.opset = self.random.choice([13, 17, 21])
        self.dims = [
            self.random.choice(["n", "m", 1, 2, 4]) for _ in range(self.random.randint(2, 4))
        ]
        self.nodes, self.constants, self.shapes = [], [], {"x": self.feeds(3, 2)["x"].shape}
        steps = [f for name, f in vars(Chain).items() if name.startswith("step_")]
        for _ in range(12):
            count, recent = len(self.nodes), list(self.shapes)[-1:] * 5 + list(self.shapes)
            x = self.random.choice(recent)
            try:
                y = self.random.choice(steps)(self, x, self.shapes[x])
                self.shapes[y] = session(self.model([y])).run(None, self.feeds(3, 2))[0].shape
            except Exception:
                del self.nodes[count:]

    def feeds(self, n, m):
        shape = [{"n": n, "m": m}.get(dim, dim) for dim in self.dims]
        return {"x": np.random.default_rng(0).normal(size=shape).astype("f")}

    def model(self, outputs):
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.dims)]
        results = [helper.make_tensor_value_info(y, TensorProto.FLOAT, None) for y in outputs]
        graph = helper.make_graph(self.nodes, "chain", inputs, results, self.constants)
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)]
        )

    def add(self, op, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(
            helper.make_node(op, names, [y := f"t{len(self.nodes)}"], y, **attributes)
        )
        return y

    def constant(self, data):
        self.constants.append(numpy_helper.from_array(np.asarray(data), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return np.asarray(self.numbers.uniform(0.2, 1.3, shape), "f")

    def axis(self, shape, more=0):
        return self.random.randrange(-len(shape) - more, len(shape) + more)

    def step_arithmetic(self, x, shape):
        dims = [self.random.choice([1, 1, 1, size]) for size in (1, *shape)]
        operands = [x, self.weights(*dims[self.random.randint(0, len(dims)) :])]
        self.random.shuffle(operands)
        op = self.random.choice(["Add", "Sub", "Mul", "Mul", "Div"])
        return self.add(
            op, *(sorted(operands, key=lambda v: v is not x) if op == "Div" else operands)
        )

    def step_factor(self, x, shape):
        return self.add(
            self.random.choice(["Mul", "Div"]), x, self.weights(*[1] * self.random.randint(0, 1))
        )

    def step_product(self, x, shape):
        width = self.random.choice([[], [1], [4], [4]])
        y = self.add("MatMul", x, self.weights(shape[-1], *width))
        return self.add("Add", y, self.weights(*width)) if self.random.random() < 0.6 else y

    def step_left_product(self, x, shape):
        return self.add("MatMul", self.weights(shape[-1], shape[-2]), x)

    def step_gemm(self, x, shape):
        options = {"transB": 1, "alpha": self.random.choice([1.0, 0.5]), "beta": 2.0}
        bias = self.weights(*self.random.choice([[], [4], [shape[0], 1]]))
        return self.add("Gemm", x, self.weights(4, shape[1]), bias, **options)

    def step_pair(self, x, shape):
        other = self.random.choice(list(self.shapes))
        return self.add(self.random.choice(["MatMul", "Sub"]), x, other)

    def step_conv(self, x, shape):
        rank, op = len(shape) - 2, self.random.choice(["Conv", "ConvTranspose"])
        if self.random.random() < 0.5:
            x = self.add("Pad", x, [0, 0, *[1] * rank, 0, 0, *[self.random.randint(0, 1)] * rank])
        channels = [2, shape[1]] if op == "Conv" else [shape[1], 2]
        bias = [self.weights(2)] * self.random.randint(0, 1)
        return self.add(op, x, self.weights(*channels, *[2] * rank), *bias)

    def step_norm(self, x, shape):
        return self.add("BatchNormalization", x, *[self.weights(shape[1]) for _ in range(4)])

    def step_transpose(self, x, shape):
        return self.add("Transpose", x, perm=self.random.sample(range(len(shape)), len(shape)))

    def step_unsqueeze(self, x, shape):
        return self.add("Unsqueeze", x, [self.axis(shape, 1)])

    def step_squeeze(self, x, shape):
        return self.add("Squeeze", x, [shape.index(1)])

    def step_reshape(self, x, shape):
        return self.add("Reshape", x, self.random.choice([[0, -1], [-1, shape[-1]], [0, 0, -1, 2]]))

    def step_by_sizes(self, x, shape):
        order, sizes = self.random.sample(range(len(shape)), len(shape)), self.add("Shape", x)
        parts = [self.add("Unsqueeze", self.add("Gather", sizes, k), [0]) for k in order]
        return self.add("Reshape", x, self.add("Concat", *parts, [1], axis=0))

    def step_gather(self, x, shape):
        return self.add("Gather", x, self.random.choice([0, -1, [0], [[0]]]), axis=self.axis(shape))

    def step_reduce(self, x, shape):
        return self.add("ReduceSum", x, [self.axis(shape)])

    def step_slice(self, x, shape):
        ends = [self.random.choice([0, 1, -1, -3])], [self.random.choice([1, 3, -1, END])]
        return self.add("Slice", x, *ends, [self.axis(shape)], [self.random.choice([1, 1, 2])])

    def step_parts(self, x, shape):
        axis, cut = self.axis(shape), self.random.choice([1, 2, -1])
        parts = [self.add("Slice", x, [a], [b], [axis]) for a, b in ((cut, END), (0, cut))]
        return self.add("Concat", *parts, axis=axis)

    def step_rows(self, x, shape):
        axis, added = self.axis(shape), self.axis(shape)
        rows = [self.add("Gather", x, index, axis=axis) for index in (0, -1)]
        return self.add("Sub", *[self.add("Unsqueeze", row, [added]) for row in rows])

    def step_halves(self, x, shape):
        axis, added = self.axis(shape), self.axis(shape, 1)
        y = self.add("Split", x, [shape[axis] // 2] * 2, axis=axis)
        self.nodes[-1].output.append(f"{y}b")
        return self.add("Sub", *[self.add("Unsqueeze", part, [added]) for part in (y, f"{y}b")])

    def step_broadcast(self, x, shape):
        dims = self.add("Shape", self.random.choice([x, x, *self.shapes]))
        fill = self.add("Expand", self.weights(*[1] * self.random.randint(0, 4)), dims)
        fill = self.random.choice([fill, self.add("Neg", self.add("ConstantOfShape", dims))])
        return self.add("Add", x, self.random.choice([fill, self.add("Unsqueeze", fill, [-1])]))

    def step_group_norm(self, x, shape):
        groups = self.random.choice([1, shape[1]])
        flat = self.add("Reshape", x, [0, groups, -1])
        y = self.add("InstanceNormalization", flat, self.weights(groups), self.weights(groups))
        return self.add("Reshape", y, self.add("Shape", x))

    def step_rectifier(self, x, shape):
        return self.add(self.random.choice(["Relu", "LeakyRelu"]), self.step_factor(x, shape))

    def step_by_arithmetic(self, x, shape):
        size = self.add("Gather", self.add("Shape", x), 0)
        steps = [self.add(self.random.choice(["Add", "Mul", "Sub"]), size, 1) for _ in range(2)]
        ends = [self.add("Unsqueeze", self.add("Sub", step, 2), [0]) for step in steps]
        return self.add("Slice", x, *ends, [0])

    def step_keys(self, x, shape):
        dims = self.add("Shape", x)
        flat = self.add(
            "Reshape", x, self.add("Concat", [-1], self.add("Gather", dims, [-2, -1]), axis=0)
        )
        order = [*range(len(shape) - 2), -1, -2]
        return self.add(
            "Reshape", self.add("Transpose", flat, perm=[0, 2, 1]), self.add("Gather", dims, order)
        )

    def step_stack(self, x, shape):
        axis = self.axis(shape, 1)
        parts = [self.add("Unsqueeze", part, [axis]) for part in (x, self.add("Neg", x))]
        return self.add("Concat", *parts, axis=self.random.choice([axis, axis, 0]))


@pytest.mark.parametrize("seed", [*range(60), 1157])
def test_the_outputs_stay(seed):
    chain = Chain(seed)
    read = {name for node in chain.nodes for name in node.input}
    model = chain.model([name for name in chain.shapes if name not in read])
    result = simplify(model)
    kept = (
        {node.output[0] for node in result.graph.node} & read & {x.output[0] for x in chain.nodes}
    )
    for each in (model, result):  # a name that stays must mean what it meant
        each.graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(kept)))
    original, new, runs = session(model), session(result), []
    crashes_if_empty = any(node.op_type == "InstanceNormalization" for node in chain.nodes)
    for sizes in [(3, 2), (1, 1), (3, 5), (4, 2)] + [(0, 2), (3, 0)] * (not crashes_if_empty):
        with contextlib.suppress(Exception):
            runs.append((chain.feeds(*sizes), original.run(None, chain.feeds(*sizes))))
    assert runs
    for feeds, expected in runs:
        for found, wanted in zip(new.run(None, feeds), expected, strict=True):
            scale = np.abs(wanted).max(initial=1)
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4 * scale, strict=True)
