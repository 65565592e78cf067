import numpy as np

from loco import Graph, float32
from loco.dialects.canonical import FixedReshape, MaxPool2D, TensorConstantPad


def test_numpy_attributes_become_plain_numbers_and_tuples():
    graph = Graph()
    x = graph.input("x", float32, [4, 8])
    pool = graph.add(MaxPool2D(x, np.int64(2), ceil=np.True_))
    reshape = graph.add(FixedReshape(x, (np.int64(-1), 8)))
    pad = graph.add(TensorConstantPad(x, np.eye(2, dtype=int)))
    pool.stride = np.array([1, 2])
    fields = pool.window, pool.ceil, pool.stride, reshape.shape, pad.padding
    assert repr(fields) == "(2, True, (1, 2), (-1, 8), ((1, 0), (0, 1)))"
