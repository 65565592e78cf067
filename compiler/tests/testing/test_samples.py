import numpy as np
import pytest
from hypothesis import given

import loco
from loco import interpreter, testing
from loco.dialects.canonical import CanonicalShapeInferenceRule
from loco.symbolic import evaluate


@pytest.mark.parametrize("assume", [True, False])
@given(testing.graphs())
def test_inference_is_true_of_each_sample(assume, sample):
    assert not loco.verify(sample.graph)
    errors = loco.apply(CanonicalShapeInferenceRule(), assume=assume).check(sample.graph)
    if errors:
        assert 0 in sample.sizes.values()
        assert all("only for empty inputs" in error.reason for error in errors)
    else:
        assert all(map(loco.shape_known, sample.arrays))
        testing.assert_sound(sample.graph, sample.sizes, sample.arrays)


@given(testing.graphs(min_size=1))
def test_the_interpreter_agrees_with_each_sample(sample):
    outputs = interpreter.run(sample.graph, sample.inputs)
    for got, wanted in zip(outputs, sample.outputs, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-3, strict=True)


@given(testing.shapes(testing.dims(), min_rank=1), testing.sizes())
def test_no_dim_is_negative(shape, sizes):
    assert min(evaluate(dim, sizes) for dim in shape) >= 0
