"""Short ways to build canonical graphs in tests."""

import numpy as np

import loco
from loco.dialects import canonical as c
from loco.interpreter import run


class Builder:
    """`b.ReLU(x)` adds a node, and an array among the arguments becomes a constant."""

    def __init__(self):
        self.graph = loco.Graph()
        self.feeds = {}

    def __getattr__(self, name):
        def add(*fields, **options):
            fields = map(self._operand, fields)
            options = {key: self._operand(value) for key, value in options.items()}
            return self.graph.add(getattr(c, name)(*fields, **options))

        return add

    def _operand(self, field):
        if isinstance(field, np.ndarray | np.generic):
            return self.graph.add(c.ConstGen(field))
        return [self._operand(item) for item in field] if isinstance(field, list) else field

    def input(self, *dims, dtype=loco.float32, layout=None):
        pull = self.graph.input(f"x{len(self.graph.inputs)}", dtype, None if ... in dims else dims)
        if layout:
            layout = loco.layout.Layout.of(layout)
            pull.type = loco.TensorType(dtype, pull.shape, layout=layout)
        return pull

    def feed(self, array):
        pull = self.input(*array.shape, dtype=loco.DType.of(array.dtype))
        self.feeds[pull] = array
        return pull

    def feature(self, *nhwc, dtype=loco.float32):
        return self.FeatureEncode(self.input(*nhwc, dtype=dtype), "NHWC")

    def filter(self, *hwcn):
        return self.FilterEncode(self.input(*hwcn), "HWCN")

    def infer(self, value):
        loco.apply(c.CanonicalShapeInferenceRule()).to(self.graph)
        return loco.type_of(value)

    def text(self, value):
        return str(self.infer(value))

    def items(self, value):
        return [str(item) for item in self.infer(value).items]

    def conditions(self):
        loco.apply(c.CanonicalShapeInferenceRule()).to(self.graph)
        return [str(item.condition) for item in loco.conditions(self.graph)]

    def run(self, value):
        [array] = run(self.graph, self.feeds, [value])
        type_ = self.infer(value)
        assert array.dtype == type_.dtype.numpy
        assert type_.static_dims in (None, array.shape)
        return array


def region(count, build):
    b = Builder()
    for output in build(b, *[b.Pull() for _ in range(count)]):
        b.Push(output)
    return b.graph


def ints(*values):
    return np.array(values, np.int64)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)
