"""Convolutions, pools, resizing and block moves: lowered, and held to LiteRT's kernels."""

import numpy as np
import pytest

import loco
from dialects.tflite.models import SIZES, Input, Model, feed, floats, options, run
from loco import interpreter
from loco.dialects import canonical
from loco.dialects.tflite import read_model
from loco.passes import lower

IMAGE = floats("n", "h", "w", 4)
EVEN = [{"n": 2, "h": 8, "w": 12}, {"n": 1, "h": 2, "w": 6}]
rng = np.random.default_rng(0)
each_padding = pytest.mark.parametrize("padding", [0, 1], ids=["same", "valid"])


def weights(*shape):
    return rng.normal(size=shape).astype(np.float32)


def window(kind, padding, **fields):
    return options(kind, padding=padding, strideH=2, strideW=3, **fields)


def compare(model, result, sizes=SIZES, tolerance=1e-4):
    model.returns(result)
    graph = read_model(model.content(), inputs=model.named_dims())
    lower(graph)
    assert not loco.verify(graph, [canonical.CANONICAL])
    for each in sizes:
        runtime = run(model, each)
        [found] = interpreter.run(graph, [feed(spec, each) for spec in model.specs.values()])
        expected = runtime.get_tensor(model.position(result))
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=tolerance, strict=True)


def check(name, *operands, sizes=SIZES, **fields):
    model = Model()
    compare(model, model.op(name, *operands, **fields), sizes)


@each_padding
def test_convolutions(padding):
    fields = {"dilationHFactor": 2, "fusedActivationFunction": 3}
    given = window("Conv2D", padding, **fields)
    check("CONV_2D", IMAGE, weights(6, 3, 2, 2), weights(6), options=given)
    given = window("DepthwiseConv2D", padding, depthMultiplier=2, **fields)
    check("DEPTHWISE_CONV_2D", IMAGE, weights(1, 2, 3, 8), weights(8), options=given)
    volume, given = floats("n", 3, "h", "w", 2), window("Conv3D", padding, strideD=1)
    check("CONV_3D", volume, weights(2, 3, 1, 2, 6), None, options=given)


def test_a_window_that_does_not_fit_leaves_nothing():
    check(
        "CONV_2D", floats(1, 2, 6, 4), weights(6, 3, 2, 4), weights(6), options=window("Conv2D", 1)
    )


@each_padding
def test_transposed_convolutions(padding):
    height = 3 if padding else 4
    operands = weights(6, 3, 2, 4), floats(1, height, 3, 4), weights(6)
    check("TRANSPOSE_CONV", [1, 8, 9, 6], *operands, options=window("TransposeConv", padding))
    operands = weights(1, 3, 2, 6, 4), floats(1, 2, height, 3, 4), weights(6)
    given = window("Conv3D", padding, strideD=1)
    check("CONV_3D_TRANSPOSE", [1, 2, 8, 9, 6], *operands, options=given)


def test_a_quantised_convolution():
    model = Model()
    x = model.input(Input(("n", "h", "w", 4), "int8"), scale=0.5)
    filters = model.constant(rng.integers(-9, 9, (6, 3, 2, 4), np.int8), scale=0.25)
    bias = model.constant(np.arange(6, dtype=np.int32), scale=0.125)
    out = model.tensor("int8", scale=0.3)
    compare(
        model,
        model.op("CONV_2D", x, filters, bias, out=out, options=window("Conv2D", 0)),
        tolerance=1,
    )


@each_padding
@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"])
def test_pools(name, padding):
    check(name, IMAGE, options=window("Pool2D", padding, filterHeight=3, filterWidth=2))


@pytest.mark.parametrize("fields", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
@pytest.mark.parametrize("size", [[5, 9], [1, 24], [16, 24]])
def test_resizing(size, fields):
    for image in (IMAGE, floats(1, 8, 12, 2)):
        check("RESIZE_BILINEAR", image, size, options=options("ResizeBilinear", **fields))
        given = options("ResizeNearestNeighbor", **fields)
        check("RESIZE_NEAREST_NEIGHBOR", image, size, options=given)


def test_block_moves():
    check("SPACE_TO_DEPTH", IMAGE, options=options("SpaceToDepth", blockSize=2), sizes=EVEN)
    check("DEPTH_TO_SPACE", floats("n", "h", "w", 8), options=options("DepthToSpace", blockSize=2))
    check("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[0, 2], [2, 1]], sizes=EVEN)
    check("SPACE_TO_BATCH_ND", floats("n", "h", 3), [2], [[1, 1]], sizes=EVEN)
    check("BATCH_TO_SPACE_ND", floats(12, "h", "w", "n"), [2, 3], [[0, 1], [2, 0]])
    check("BATCH_TO_SPACE_ND", floats(4, "h", "n"), [2], [[1, 2]])
