"""Convolutions, pools and image ops: lowered with symbolic sizes, and held to onnxruntime."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import loco
from loco.dialects import canonical
from loco.dialects.onnx import read_model, write_model
from loco.dialects.onnx.microsoft.nchwc import NCHWC, NchwcShapeInferenceRule
from loco.interpreter import run
from loco.passes import lower

SIZES = [{"n": 2, "d": 5, "h": 7, "w": 8}, {"n": 1, "d": 6, "h": 10, "w": 5}]
IMAGE = ("n", 4, "h", "w")
rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=shape).astype(np.float32)


def f32(*numbers):
    return np.array(numbers, np.float32)


def model_of(op_type, *operands, opset=22, outputs=1, dtype="float32", **attributes):
    """One node. A tuple is an input's dims, and an array is a constant."""
    names = ["" if x is None else f"x{index}" for index, x in enumerate(operands)]
    named, results = [*zip(names, operands, strict=True)], [f"y{i}" for i in range(outputs)]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, **attributes)],
        "window",
        [helper.make_tensor_value_info(n, element, x) for n, x in named if isinstance(x, tuple)],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(x, n) for n, x in named if isinstance(x, np.ndarray)],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def feeds_for(model, sizes):
    feeds = {}
    for info in model.graph.input:
        type_ = info.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in type_.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(type_.elem_type)
        data = floats(*shape) if dtype.kind == "f" else rng.integers(0, 256, shape)
        feeds[info.name] = data.astype(dtype)
    return feeds


def session(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


def check(*arguments, sizes=SIZES, **options):
    model = model_of(*arguments, **options)
    graph = read_model(model)
    lower(graph)
    assert not loco.verify(graph, [canonical.CANONICAL])
    written = write_model(graph)
    onnx.checker.check_model(written, full_check=True)
    original, rewritten = session(model), session(written)
    for feeds in (feeds_for(model, each) for each in sizes):
        expected = original.run(None, feeds)
        assert_same(run(graph, feeds), expected)
        assert_same(rewritten.run(None, feeds), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
        {"auto_pad": "SAME_LOWER", "strides": [2, 3]},
        {"auto_pad": "SAME_UPPER", "strides": [6, 4]},
        {"auto_pad": "SAME_LOWER", "strides": [6, 5]},
    ],
)
def test_conv(options):
    check("Conv", IMAGE, floats(6, 2, 3, 2), floats(6), group=2, **options)


def test_negative_pads_crop():
    weights, image = floats(3, 4, 3, 2), floats(1, 4, 6, 7)
    graph = read_model(model_of("Conv", IMAGE, weights, pads=[-1, 0, 1, -1]))
    lower(graph)
    plain = session(model_of("Conv", IMAGE, weights, pads=[0, 0, 1, 0]))
    assert_same(run(graph, [image]), plain.run(None, {"x0": image[:, :, 1:, :-1]}))


def test_conv_of_other_ranks():
    check("Conv", ("n", 2, "w"), floats(3, 2, 3))
    check("Conv", ("n", 2, "d", "h", "w"), floats(3, 2, 2, 3, 2), strides=[1, 2, 2])


@pytest.mark.parametrize(
    "options",
    [
        {"pads": [1, 0, 2, 1], "output_padding": [1, 0], "dilations": [1, 2]},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER", "output_padding": [1, 1]},
    ],
)
def test_conv_transpose(options):
    check("ConvTranspose", IMAGE, floats(4, 3, 3, 2), floats(6), group=2, strides=[2, 3], **options)


def test_conv_transpose_to_a_given_shape():
    sizes = [{"n": 1, "h": 5, "w": 5}, {"n": 2, "h": 6, "w": 4}]
    weights = floats(4, 3, 3, 3), floats(3)
    check("ConvTranspose", IMAGE, *weights, strides=[2, 2], output_shape=[11, 9], sizes=sizes)


def test_integer_convolutions():
    w, zero = rng.integers(0, 256, (6, 2, 3, 2), np.uint8), np.array(120, np.uint8)
    options = {"group": 2, "dtype": "uint8", "strides": [2, 1]}
    check("ConvInteger", IMAGE, w, zero, zero, auto_pad="SAME_LOWER", **options)
    check("ConvInteger", IMAGE, w, pads=[1, 0, 0, 2], dilations=[2, 1], **options)
    one, scales = np.array(0.5, np.float32), f32(1, 2, 3, 4, 5, 6) / 256
    bias = np.arange(6, dtype=np.int32) * 100
    operands = one, zero, w, scales, np.full(6, zero), one, zero, bias
    check("QLinearConv", IMAGE, *operands, pads=[1, 1, 1, 1], **options)


POOLS = [
    {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]},
    {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [2, 2], "dilations": [2, 3], "pads": [1, 1, 0, 1]},
    {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [1, 1], "strides": [2, 2], "auto_pad": "SAME_UPPER"},
    {"kernel_shape": [8, 6], "strides": [2, 3]},
]


@pytest.mark.parametrize("options", POOLS)
def test_pools(options):
    for op_type, own in [
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 3}),
    ]:
        check(op_type, IMAGE, **options, **own)


@pytest.mark.parametrize("options", [POOLS[1], POOLS[-1]])
def test_an_old_average_of_a_window_that_overhangs(options):
    check("AveragePool", IMAGE, opset=11, count_include_pad=1, **options)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pools(op_type):
    check(op_type, IMAGE, opset=21)


@pytest.mark.parametrize(
    "options",
    [
        {"dilations": [2, 2], "auto_pad": "SAME_UPPER"},
        {"strides": [5, 5], "auto_pad": "SAME_UPPER"},
    ],
)
def test_a_pool_on_which_runtime_and_standard_disagree_is_left(options):
    graph = read_model(model_of("AveragePool", IMAGE, kernel_shape=[2, 2], **options))
    lower(graph)
    assert loco.verify(graph, [canonical.CANONICAL])


COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode, coordinates):
    options = {"mode": mode, "coordinate_transformation_mode": coordinates}
    check("Resize", IMAGE, None, f32(1, 1, 0.625, 2.25), **options)
    check("Resize", IMAGE, None, None, np.array([1, 11]), axes=[2, 3], **options)


@pytest.mark.parametrize(
    "options",
    [
        {"nearest_mode": "ceil"},
        {"nearest_mode": "round_prefer_ceil"},
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
        {"mode": "linear", "keep_aspect_ratio_policy": "not_larger"},
        {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"},
    ],
)
def test_resize_options(options):
    region = f32(0.2, -0.1, 1.3, 0.8)
    check("Resize", IMAGE, region, None, np.array([4, 6]), axes=[2, 3], **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_resizing(mode):
    check("Resize", IMAGE, f32(1, 1, 0.6, 1.7), opset=10, mode=mode)
    check("Upsample", IMAGE, f32(1, 1, 2, 1.5), opset=9, mode=mode)
    check("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 2.0], mode=mode, dtype="uint8")


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding):
    for align in (0, 1):
        options = {"mode": mode, "padding_mode": padding, "align_corners": align}
        check("GridSample", IMAGE, ("n", "d", 3, 2), **options)


@pytest.mark.parametrize(
    ("mode", "ratio", "opset"), [*itertools.product(["avg", "max"], [0, 2], [10, 16])]
)
def test_roi_align(mode, ratio, opset):
    rois = f32([0, 1, 9, 12], [3, 3, 3, 3], [-6, 4, 30, 9], [8, 2, 5, 7])
    options = {"mode": mode, "sampling_ratio": ratio, "opset": opset, "spatial_scale": 0.7}
    check(
        "RoiAlign", IMAGE, rois, np.zeros(4, np.int64), output_height=2, output_width=3, **options
    )


def test_other_image_ops():
    rois = f32([0, 0, 1, 9, 12], [0, 3, 3, 3, 3], [0, -6, 5, 30, 9])
    check("MaxRoiPool", IMAGE, rois, pooled_shape=[2, 3], spatial_scale=0.5, opset=21)
    check("AffineGrid", (2, 3, 4), np.array([2, 1, 3, 1, 4]), align_corners=1)
    check("DepthToSpace", ("n", 8, "h", "w"), blocksize=2, mode="CRD")
    check("SpaceToDepth", ("n", 3, "h", "w"), blocksize=2, sizes=[{"n": 2, "h": 4, "w": 6}])
    shapes = np.array([4, 5]), np.array([2, 2])
    check("Col2Im", ("n", 8, 12), *shapes, pads=[1, 0, 1, 1], strides=[2, 1], dilations=[1, 2])
    operands = ("n", 4, 4, 5), floats(6, 2, 2, 2), ("n", 16, 4, 2), floats(6), ("n", 8, 4, 2)
    check("DeformConv", *operands, group=2, offset_group=2, pads=[1, 0, 0, 0], strides=[1, 2])


@pytest.mark.parametrize(
    ("op_type", "options"),
    [
        ("Affine", {"alpha": 2.0, "beta": 0.5}),
        ("ImageScaler", {"scale": 2.0, "bias": [1.0, 2.0, 3.0, 4.0]}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("Scale", {"scale": 3.0}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [1, 2, 0, 1], "scale": [2, 3]}),
    ],
)
def test_withdrawn_ops(op_type, options):
    check(op_type, IMAGE, opset=8, **options)


DILATED = {"stride": 2, "dilation": 2}


@pytest.mark.parametrize(
    "function",
    [
        lambda b, x: b.conv(x, b.asarray(floats(3, 4, 2, 3)), padding="same", **DILATED),
        lambda b, x: b.conv_transpose(x, b.asarray(floats(4, 3, 2, 3)), output_padding=2),
        lambda b, x: b.max_pool(x, 3, padding="same_lower", **DILATED),
        lambda b, x: b.max_pool((x * 9).astype("int32"), 2, padding=1),
        lambda b, x: b.avg_pool(x, 3, padding="same", **DILATED),
        lambda b, x: b.avg_pool(x, 2, padding=[(2, 2), (0, 2)], rounding="ceil", **DILATED),
        lambda b, x: b.resize(x, [3, x.shape[2] * 2], axes=[1, 2], mode="cubic"),
    ],
)
def test_what_onnxruntime_has_no_attribute_for_is_written(function):
    b = loco.Builder()
    b.output("y", function(b, b.input("x", "float32", IMAGE)))
    written = write_model(b.graph)
    onnx.checker.check_model(written, full_check=True)
    for feeds in (feeds_for(written, sizes) for sizes in SIZES):
        assert_same(session(written).run(None, feeds), run(b.graph, feeds))


def test_a_depthwise_convolution_of_any_number_of_channels():
    b = loco.Builder()
    x, w = b.input("x", "float32", ["n", "c", 5, 6]), b.input("w", "float32", ["2*c", 1, 3, 2])
    b.output("y", b.depthwise_conv(x, w, stride=2, padding=1))
    image, filters = floats(2, 3, 5, 6), floats(6, 1, 3, 2)
    model = model_of("Conv", image.shape, filters, group=3, strides=[2, 2], pads=[1] * 4)
    assert_same(run(b.graph, [image, filters]), session(model).run(None, {"x0": image}))


def test_the_blocked_ops_of_onnxruntime(tmp_path):
    source = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        blocked (float[n, 20, h, w] x) => (float[n, 24, ?, ?] y, float[n, 24, 1, 1] z)
        <float[4] scales = {1, 1, 2, 2}> {
            c = Conv<pads = [1, 1, 1, 1]>(x, weights)
            p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
            y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(
                p, , scales
            )
            z = GlobalAveragePool(p)
        }""")
    source.graph.initializer.append(numpy_helper.from_array(floats(24, 20, 3, 3), "weights"))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "o.onnx"), 3
    runtime = onnxruntime.InferenceSession(source.SerializeToString(), options)
    graph = read_model(onnx.load(options.optimized_model_filepath))
    if not any(node.dialect is NCHWC for node in graph):
        pytest.skip("onnxruntime has no blocked kernels for this processor")
    loco.apply(NchwcShapeInferenceRule()).to(graph)
    results = runtime.run(None, feeds_for(source, SIZES[0]))
    for output, result in zip(graph.outputs, results, strict=True):
        dims = loco.type_of(output.operands[0]).dims
        assert tuple(loco.symbolic.evaluate(dim, SIZES[0]) for dim in dims) == result.shape
