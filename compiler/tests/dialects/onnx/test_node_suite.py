"""ONNX's own node tests, through the backend. Each also checks the types that rules infer."""

import re
import warnings

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import loco
from loco.dialects.canonical import CANONICAL
from loco.dialects.onnx import backend, infer_shapes, read_model

NOT_RUN = {
    "classical ML has no canonical form": "ai_onnx_ml_",
    "nor have strings": "regex_full_match_|string_concat|string_split_|strnormalizer_",
    "loco decodes no images": "image_decoder_",
    "no other generator draws the expected numbers": (
        "bernoulli|training_dropout(_default)?(_mask)?$"
    ),
    "the interpreter takes and returns only tensors": (
        "sequence_|split_to_sequence_|(identity|if)_(seq|opt)|loop1[36]_seq"
        "|optional_get_element_(optional|sequence)"
        "|optional_has_element_(tensor|optional|empty_optional)_input"
    ),
    "onnxruntime and the standard pad or count a dilated window differently": (
        "averagepool_1d_dilations_same_"
        "|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    ),
}
"""For each reason, how the names start of the cases that are only inferred."""


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def assert_same(found, wanted):
    """Floats agree to 1e-3, or to four steps of a 16-bit dtype at the size of the largest."""
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    if "float" in wanted.dtype.name:
        step = 4 * float(ml_dtypes.finfo(wanted.dtype).eps) if wanted.itemsize == 2 else 0
        found, wanted = found.astype(np.float64), wanted.astype(np.float64)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=max(1e-6, step * largest))
    else:
        np.testing.assert_array_equal(found, wanted)


def assert_describes(type_, wanted):
    """Whatever the type says in numbers is true of the array."""
    if isinstance(type_, loco.TensorType) and isinstance(wanted, np.ndarray | np.generic):
        if type_.dtype is not None and wanted.dtype.kind not in "OUS":
            assert type_.dtype.numpy == wanted.dtype
        if type_.known_dims is not None:
            for dim, size in zip(type_.known_dims, wanted.shape, strict=True):
                assert not isinstance(dim, int) or dim == size, f"{type_} is not {wanted.shape}"
        if type_.items is not None and not type_.dtype.is_float:
            for item, element in zip(type_.items, wanted.flat, strict=True):
                assert not isinstance(item, int) or item == element


def with_constants(model, inputs):
    """The model with its small inputs after the first as initializers, as axes are in real ones."""
    model, feeds = onnx.ModelProto.FromString(model.SerializeToString()), {}
    model.ir_version = max(model.ir_version, 4)
    for position, (info, value) in enumerate(zip(list(model.graph.input), inputs, strict=True)):
        is_tensor = info.type.HasField("tensor_type")
        if position and is_tensor and np.ndim(value) <= 1 and np.size(value) <= 16:
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(np.asarray(value), info.name)
            )
            model.graph.input.remove(info)
        else:
            feeds[info.name] = value
    return model, feeds


def check(case, *, runs):
    inputs, outputs = ([array(value) for value in values] for values in case.data_sets[0])
    model, feeds = with_constants(case.model, inputs)
    graph = read_model(model)
    loco.apply(*loco.provided_rules()).to(graph)
    for push, wanted in zip(graph.outputs, outputs, strict=True):
        assert_describes(loco.type_of(push.value), wanted)
    if runs:
        program = backend.prepare(model)
        assert loco.verify(program.graph, [CANONICAL]) == []
        for found, wanted in zip(program.run(feeds), outputs, strict=True):
            assert_same(np.asarray(found), np.asarray(wanted))


def is_named(case, start):
    return re.match(f"test_({start})", case.name) is not None


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some overflow on purpose
        return collect_testcases()


def test_every_case_is_typed_and_run_right(cases):
    faults = {}
    for case in cases:
        try:
            check(case, runs=not any(is_named(case, start) for start in NOT_RUN.values()))
        except (AssertionError, ValueError, loco.LocoError) as error:
            faults[case.name] = f"{type(error).__name__}: {error}"
    assert len(cases) > 2000
    assert not faults, "\n".join(
        f"{name}: {' '.join(x.split())[:200]}" for name, x in faults.items()
    )


def test_nested_branches_on_constants_hide_no_size(cases):
    [case] = [x for x in cases if x.name == "test_affine_grid_2d_align_corners_expanded"]
    [([_, size], [grid])] = case.data_sets
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.graph.input.pop()
    model.graph.initializer.append(onnx.numpy_helper.from_array(size, "size"))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    dims = infer_shapes(model).graph.output[0].type.tensor_type.shape.dim
    assert tuple(dim.dim_value for dim in dims) == grid.shape


def test_every_exclusion_is_of_some_case(cases):
    for start in NOT_RUN.values():
        assert any(is_named(case, start) for case in cases)
