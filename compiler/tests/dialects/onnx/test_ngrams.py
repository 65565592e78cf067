"""TfIdfVectorizer on integers. onnxruntime is the oracle."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from random_models import session

from loco.dialects.onnx import backend, write_model


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 3, 2), (2, 2, 0), (3, 4, 1)])
def test_it_counts_as_onnxruntime_does_at_any_length(mode, shortest, longest, skips):
    node = helper.make_node(
        "TfIdfVectorizer",
        ["x"],
        ["y"],
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=skips,
        pool_int64s=[0, 2, 0, 1, 1, 1, 0, 1, 2],
        ngram_counts=[0, 2, 6, 9],
        ngram_indexes=[4, 0, 3, 1, 2],
        weights=[0.5, 2.0, 3.0, 5.0, 7.0],
    )
    x = helper.make_tensor_value_info("x", TensorProto.INT32, ["rows", "length"])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph([node], "counts", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    program = backend.prepare(model)
    original, written = session(model), session(write_model(program.graph))
    for length in (1, 2, 30):
        feeds = {"x": np.random.default_rng(length).integers(0, 3, (2, length), np.int32)}
        [wanted] = original.run(None, feeds)
        np.testing.assert_array_equal(program.run(feeds)[0], wanted, strict=True)
        np.testing.assert_array_equal(written.run(None, feeds)[0], wanted, strict=True)
