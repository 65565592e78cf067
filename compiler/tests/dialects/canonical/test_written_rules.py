"""Each composite that also has a written rule is held to its expansion."""

import numpy as np
import pytest

import loco
from loco import testing
from loco.dialects import canonical as c

X, IMAGE = ["n", "d"], ["n", 4, "h", "w"]
BYTES = loco.TensorType(loco.int8, [2, 3])
HALF = np.array(0.5, np.float32)
ACTIVATIONS = "Gelu Silu LeakyRelu Elu Selu Softplus Mish HardTanh HardSigmoid HardSwish LogSoftmax"


def gates(count):
    return [["t", "n", "d"], [2 * count, "d"], [2 * count, 2]]


CASES = {
    **{name: (getattr(c, name), X) for name in ACTIVATIONS.split()},
    "LayerNorm": (c.LayerNorm, X, ["d"], ["d"]),
    "RMSNorm": (c.RMSNorm, X, ["d"]),
    "GroupNorm": (lambda x: c.GroupNorm(x, groups=2), ["n", "c", "w"]),
    "BatchNorm": (c.BatchNorm, IMAGE, [4], [4]),
    "LocalResponseNorm": (lambda x: c.LocalResponseNorm(x, 3), IMAGE),
    "Attention": (c.Attention, ["n", 4, "q", 2], ["n", 2, "k", 2], ["n", 2, "k", 3]),
    "RotaryEmbedding": (c.RotaryEmbedding, ["n", "s", 4], ["s", 2], ["s", 2]),
    "Resize": (lambda x, sizes: c.Resize(x, (2, 3), sizes), IMAGE, np.array([3, 5])),
    "Quantize": (c.Quantize, X, HALF, np.array(1, np.uint8)),
    "Dequantize": (c.Dequantize, BYTES, HALF),
    "RNN": (c.RNN, *gates(1)),
    "GRU": (c.GRU, *gates(3)),
    "LSTM": (c.LSTM, *gates(4)),
    "Unique": (c.Unique, ["n"]),
}


@pytest.mark.parametrize("name", CASES)
def test_the_rule_agrees_with_the_expansion(name):
    testing.check_expansion(*CASES[name], max_size=4, examples=15)


def test_a_rule_that_has_drifted_is_caught():
    class Drifted(c.CanonicalShapeInferenceRule):
        def visit_Gelu(self, node, context):
            return context.tensor(node.input).with_dims(context.dims(node.input)[::-1])

    with pytest.raises(AssertionError, match="axis 0 is wrong"):
        testing.check_expansion(c.Gelu, X, rule=Drifted())
