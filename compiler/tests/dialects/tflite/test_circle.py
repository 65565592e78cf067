"""Circle's own ops. LiteRT cannot run them, so the expected shapes are numpy's, by definition."""

import numpy as np
import pytest
from circle_schema.v0_10 import circle

import loco
from dialects.tflite.models import SIZES, Model, feed, floats, infer, ints, ones, types
from dialects.tflite.test_lowering import lowered
from loco.dialects.tflite import ops, read_model
from loco.interpreter import run
from loco.symbolic import evaluate

CLUSTERS = np.array([[2, 3], [1, 4]], "int32")  # three rows of two bits, then four rows of one
DECODED = ones(7, 20)
SCALES, BINARY = ones(10), ones(10, 1, dtype="int32")


class Circle(Model):
    identifier = b"CIR0"
    operator_codes = circle.BuiltinOperator.BuiltinOperator
    option_kinds = circle.BuiltinOptions.BuiltinOptions


def options(kind, **fields):
    table = getattr(getattr(circle, f"{kind}Options"), f"{kind}OptionsT")()
    vars(table).update(fields)
    return table


def instance_norm(x):
    return (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1)


def rope(x):
    first, second = np.split(x, 2, -1)
    return x * ones(1, 1, 1, 4) + np.concatenate([-second, first], -1) * ones(1, 1, 1, 4)


IMAGE = floats("n", "h", "w", 4)
CASES = [
    ("INSTANCE_NORM", [IMAGE, ones(4), ones(4)], options("InstanceNorm"), instance_norm),
    (
        "RMS_NORM",
        [IMAGE, ones(4)],
        options("RmsNorm"),
        lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True)),
    ),
    ("ROPE", [IMAGE, ones(1, 1, 1, 4), ones(1, 1, 1, 4)], options("RoPE", mode=1), rope),
    (
        "BCQ_FULLY_CONNECTED",
        [floats(20, "n"), SCALES, BINARY, ones(7), CLUSTERS],
        options("BCQFullyConnected", weightsHiddenSize=20),
        lambda x: DECODED @ x,
    ),
    *[
        (
            "BCQ_GATHER",
            [SCALES, BINARY, ints("n", "h"), CLUSTERS],
            options("BCQGather", inputHiddenSize=20, axis=axis),
            lambda indices, axis=axis: DECODED.take(indices - 1, axis),
        )
        for axis in (0, 1)
    ],
]


@pytest.mark.parametrize(("name", "operands", "table", "definition"), CASES)
def test_formulas_equal_the_definition(name, operands, table, definition):
    model = Circle()
    model.returns(model.op(name, *operands, options=table))
    [spec], result = model.specs.values(), loco.type_of(infer(model).outputs[0])
    assert result.dtype is loco.float32
    for sizes in SIZES:
        dims = tuple(evaluate(dim, sizes) for dim in result.dims)
        assert dims == definition(feed(spec, sizes)).shape


def test_an_old_file_has_only_the_byte_sized_code():
    model = Circle()
    model.returns(model.op("INSTANCE_NORM", IMAGE, ones(4), ones(4)))
    model.root.operatorCodes[0].builtinCode = 0
    assert isinstance(read_model(model.content()).outputs[0].value, ops.InstanceNorm)


def test_weights_in_a_block_format_have_a_shape_but_no_dtype():
    model = Circle()
    weights = model.constant(ones(36, dtype="uint8"), name="weights")
    weights.shape, weights.type = [2, 32], circle.TensorType.TensorType.GGML_Q4_0
    model.returns(model.op("FULLY_CONNECTED", floats("n", 32), weights))
    model.returns(model.op("GATHER", weights, ints("h")))
    found = types(infer(model))
    assert [found["weights"], found["t0_2"], found["t0_4"]] == [
        "?[2, 32]",
        "float32[n, 2]",
        "float32[h, 32]",
    ]


def rope_of_neighbours(x):
    return x + np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)


@pytest.mark.parametrize(
    ("name", "operands", "table", "definition"),
    [
        (
            "INSTANCE_NORM",
            [IMAGE, ones(1), ones(4) - 1],
            options("InstanceNorm", epsilon=1),
            instance_norm,
        ),
        CASES[1],
        (*CASES[2][:2], options("RoPE", mode=0), rope),
        (*CASES[2][:3], rope_of_neighbours),
    ],
)
def test_a_lowered_op_computes_the_definition(name, operands, table, definition):
    model = Circle()
    model.returns(model.op(name, *operands, options=table))
    x = feed(IMAGE, SIZES[0])
    np.testing.assert_allclose(run(lowered(model), [x])[0], definition(x), atol=1e-5)
