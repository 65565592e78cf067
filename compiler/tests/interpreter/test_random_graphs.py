"""Inference, the passes and the interpreter must agree on random canonical graphs."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import loco
from building import Builder, floats, ints
from loco import testing
from loco.dialects import canonical
from loco.interpreter import RunError, run
from loco.passes import standard_passes
from loco.rewrite import Phase

INTEGER_OPS = "Add Sub Mul Div FloorDiv FloorMod Max Min"
COMPARISONS = "Equal NotEqual Less LessEqual Greater GreaterEqual"
ORDERS = ["NHWC", "NCHW", "WCNH"]


class Grower(Builder):
    """Tries random ops on images and on vectors of sizes, and keeps those that run."""

    def __init__(self, random):
        super().__init__()
        self.pick, self.between = random.choice, random.randint
        self.sizes = {name: self.between(1, 7) for name in "abc"}
        image = self.input("a", "b", "c", 2)
        self.inputs = {image.name: floats(*self.sizes.values(), 2)}
        self.images, self.vectors = [image], [self.Shape(image)]

    def grow(self):
        before = set(self.graph.nodes)
        pool, steps = self.pick([(self.images, IMAGE_STEPS), (self.vectors, VECTOR_STEPS)])
        value = self.pick(steps)(self, self.pick(pool[-2:]))
        try:
            [array] = run(self.graph, self.inputs, [value])
        except (loco.ShapeError, RunError):
            array = None
        if array is not None and array.size < 5000 and np.all(np.abs(array) < 1000):
            pool.append(value)
        else:
            self.graph.remove(*[node for node in self.graph.nodes if node not in before])

    def any_of(self, names, prefix=""):
        return getattr(self, prefix + self.pick(names.split()))

    def vector(self):
        return self.pick([*self.vectors, ints(self.between(-3, 4))])

    def element(self):
        return self.Gather(self.vector(), np.int64(self.pick([0, -1])))

    def four_sizes(self):
        return self.Stack([self.pick([self.element(), np.int64(1)]) for _ in range(4)])

    def sliding(self):
        pad = self.pick(["same", 0, (1, 0, 0, 1)])
        return {"stride": self.between(1, 3), "dilation": self.between(1, 2), "pad": pad}

    def on_feature(self, image, build, order="NHWC"):
        return self.FeatureDecode(build(self.FeatureEncode(image, "NHWC")), order)

    def convolved(self, x):
        filters = self.FilterEncode(floats(2, 3, 2, 2), "HWCN")
        result = self.any_of("Conv2D TransposedConv2D")(x, filters, **self.sliding())
        return self.FeatureBiasAdd(result, self.BiasEncode(floats(2)))

    def pooled(self, x):
        return self.any_of("MaxPool2D AvgPool2D")(
            x, 2, ceil=self.pick([True, False]), **self.sliding()
        )


IMAGE_STEPS = [
    lambda g, x: g.on_feature(x, g.convolved),
    lambda g, x: g.on_feature(x, g.pooled),
    lambda g, x: g.on_feature(x, g.Forward, g.pick(ORDERS)),
    lambda g, x: g.any_of("ReLU ReLU6 Sigmoid")(x),
    lambda g, x: g.TensorBiasAdd(x, g.BiasEncode(floats(2)), g.between(-4, 3)),
    lambda g, x: g.EltwiseAdd(x, g.pick(g.images)),
    lambda g, x: g.Slice(
        x, g.between(0, 3), g.Stack([g.element()]), g.Stack([g.element()]), g.pick([1, 2, -1])
    ),
    lambda g, x: g.Tile(x, g.EltwiseMin(g.four_sizes(), np.int64(2))),
    lambda g, x: g.Fill(g.EltwiseMin(g.four_sizes(), np.int64(6)), np.float32(1)),
    lambda g, x: g.Reshape(x, g.Stack([g.element(), np.int64(-1), np.int64(1), np.int64(2)])),
    lambda g, x: g.Gather(x, g.Range(g.element(), g.element(), np.int64(g.pick([1, -2]))), 1),
]
VECTOR_STEPS = [
    lambda g, v: g.Shape(g.images[-1]),
    lambda g, v: g.any_of(INTEGER_OPS, "Eltwise")(v, g.vector()),
    lambda g, v: g.any_of(INTEGER_OPS, "Eltwise")(g.element(), v),
    lambda g, v: g.any_of("EltwiseNeg EltwiseAbs ReLU ReLU6")(v),
    lambda g, v: g.Select(g.any_of(COMPARISONS)(v, g.element()), v, g.element()),
    lambda g, v: g.Cast(g.Cast(v, g.pick([loco.bool_, loco.uint8, loco.int32])), loco.int64),
    lambda g, v: g.Cast(g.EltwiseMul(g.Cast(v, loco.float32), np.float32(1.5)), loco.int64),
    lambda g, v: g.TensorReduce(v, func=g.pick(["sum", "prod", "min", "max", "mean"])),
    lambda g, v: g.Scatter(v, np.int64(-1), g.element()),
    lambda g, v: g.Slice(v, 0, step=-1),
]


@st.composite
def grown(draw):
    grower = Grower(draw(st.randoms(use_true_random=False)))
    for _ in range(8):
        grower.grow()
    grower.graph.output("image", grower.images[-1])
    grower.graph.output("vector", grower.vectors[-1])
    return grower


def check_inference(graph, sizes, inputs):
    values = [value for node in graph.nodes for value in node.results]
    arrays = dict(zip(values, run(graph, inputs, values), strict=True))
    for assume in (False, True):
        loco.apply(canonical.CanonicalShapeInferenceRule(), assume=assume).to(graph)
        testing.assert_sound(graph, sizes, arrays)


def check_passes(graph, inputs):
    expected = run(graph, inputs)
    for step in [*standard_passes(), Phase(standard_passes())]:
        copy = graph.clone()
        if step.run(copy):
            assert_close(run(copy, inputs), expected)


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-3, strict=True)


@given(testing.graphs(min_size=1))
def test_views_and_control_flow(sample):
    assert_close(run(sample.graph, sample.inputs), sample.outputs)
    check_inference(sample.graph, sample.sizes, sample.inputs)


@given(grown())
def test_windows_and_arithmetic_on_sizes(grower):
    check_inference(grower.graph, grower.sizes, grower.inputs)
    check_passes(grower.graph, grower.inputs)
