"""Transfers against index formulas and numpy recipes that share no code with them."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from loco.layout import Layout, transfer, transfer_shape
from loco.symbolic import Reasoner, Symbol, evaluate


def up(size, tile):
    return -(-size // tile)


def nc1hwc0(k, sizes, n, c, h, w):
    return (n, c // k, h, w, c % k), (sizes[0], up(sizes[1], k), *sizes[2:], k)


def ndc1hwc0(k, sizes, n, c, d, h, w):
    return (n, d, c // k, h, w, c % k), (sizes[0], sizes[2], up(sizes[1], k), *sizes[3:], k)


def c1hwncoc0(k, sizes, n, c, h, w):
    return (c // k, h, w, n, c % k, c % k), (up(sizes[1], k), *sizes[2:], sizes[0], k, k)


def fractal_z(k, sizes, n, c, h, w):
    count, depth, height, width = sizes
    place = (c // k * height + h) * width + w, n // 16, n % 16, c % k
    return place, (up(depth, k) * height * width, up(count, 16), 16, k)


def fractal_z_c04(k, sizes, n, c, h, w):
    count, _, height, width = sizes
    column = (h * width + w) * 4 + c
    return (column // k, n // k, n % k, column % k), (up(4 * height * width, k), up(count, k), k, k)


def fractal_z_3d(k, sizes, d, h, w, c, n):
    frames, height, width, depth, count = sizes
    place = ((d * up(depth, k) + c // k) * height + h) * width + w, n // 16, n % 16, c % k
    return place, (frames * up(depth, k) * height * width, up(count, 16), 16, k)


def fractal_nz(k, sizes, b, h, w):
    return (b, w // k, h // 16, h % 16, w % k), (sizes[0], up(sizes[2], k), up(sizes[1], 16), 16, k)


def fractal_zz(k, sizes, b, h, w):
    return (b, h // k, w // k, h % k, w % k), (sizes[0], up(sizes[1], k), up(sizes[2], k), k, k)


def nchw8c(_, sizes, *index):
    return nc1hwc0(8, sizes, *index)


def oihw16i16o(_, sizes, o, i, h, w):
    shape = up(sizes[0], 16), up(sizes[1], 16), *sizes[2:], 16, 16
    return (o // 16, i // 16, h, w, i % 16, o % 16), shape


def oihw4i16o4i(_, sizes, o, i, h, w):
    shape = up(sizes[0], 16), up(sizes[1], 16), *sizes[2:], 4, 16, 4
    return (o // 16, i // 16, h, w, i // 4 % 4, o % 16, i % 4), shape


FORMULAS = {  # the plain layout, the largest size of each axis, and where an element goes
    "NC1HWC0": ("NCHW", (3, 70, 4, 4), nc1hwc0),
    "NDC1HWC0": ("NCDHW", (2, 40, 3, 3, 3), ndc1hwc0),
    "C1HWNCoC0": ("NCHW", (3, 40, 2, 3), c1hwncoc0),
    "FRACTAL_Z": ("NCHW", (40, 70, 3, 3), fractal_z),
    "FRACTAL_Z_C04": ("NCHW", (40, 4, 5, 5), fractal_z_c04),
    "FRACTAL_Z_3D": ("DHWCN", (2, 2, 3, 40, 20), fractal_z_3d),
    "FRACTAL_Z_3D_TRANSPOSE": ("DHWNC", (2, 2, 3, 40, 20), fractal_z_3d),
    "FRACTAL_NZ": ("ND", (3, 70, 70), fractal_nz),
    "FRACTAL_ZZ": ("ND", (3, 70, 70), fractal_zz),
    "NCHW8c": ("NCHW", (3, 20, 4, 4), nchw8c),
    "OIHW16i16o": ("OIHW", (40, 40, 3, 3), oihw16i16o),
    "OIHW4i16o4i": ("OIHW", (40, 40, 2, 2), oihw4i16o4i),
}
DTYPES = [d.numpy for d in loco.DType.by_name.values() if d.bits and d.bits % 8 == 0]
DTYPES += [np.dtype(">i4"), np.dtype("S3"), np.dtype("i2,f4")]


def noise(shape, dtype):
    """Random bits, with no zero byte, so that data is never taken for padding."""
    count = math.prod(shape) * np.dtype(dtype).itemsize
    octets = np.random.default_rng(count).integers(1, 256, count, np.uint8)
    return octets.view(dtype).reshape(shape)


def bits(array):
    return array.shape, array.dtype, array.view(f"V{array.itemsize}").tobytes()


def placed(array, name, cube=None):
    cube = cube or (32 if array.itemsize == 1 else 16)
    place, shape = FORMULAS[name][2](cube, array.shape, *np.indices(array.shape, sparse=True))
    result = np.zeros(shape, f"V{array.itemsize}")
    result[place] = array.view(result.dtype)
    return result.view(array.dtype)


def scattered(array, style):
    """The same elements with other strides."""
    raw = array.view(f"V{array.itemsize}")
    views = {
        "contiguous": raw,
        "fortran": np.asfortranarray(raw),
        "reversed": np.flip(np.flip(raw).copy()),
        "gaps": np.repeat(raw, 2, axis=-1)[..., ::2],
    }
    return views[style].view(array.dtype)


def shapes(limits):
    return st.tuples(*[st.integers(1, n) | st.sampled_from([0, 1, n, n]) for n in limits])


STYLES = st.sampled_from(["contiguous", "fortran", "reversed", "gaps"])


@pytest.mark.parametrize("name", FORMULAS)
@given(st.data(), st.sampled_from(DTYPES), st.sampled_from([None, None, 1, 3, 8]), STYLES)
def test_elements_land_by_formula_among_zeros_and_come_back(name, data, dtype, cube, style):
    plain, limits, _ = FORMULAS[name]
    array = noise(data.draw(shapes(limits)), dtype)
    packed = transfer(scattered(array, style), plain, name, cube=cube)
    assert bits(packed) == bits(placed(array, name, cube))
    back = transfer(scattered(packed, style), name, plain, shape=array.shape, cube=cube)
    assert bits(back) == bits(array)
    assert packed.flags.c_contiguous and back.flags.c_contiguous


@pytest.mark.parametrize("name", FORMULAS)
@given(st.data(), st.sampled_from([loco.int8, loco.float32]))
def test_symbolic_shapes_equal_real_ones(name, data, dtype):
    plain, limits, _ = FORMULAS[name]
    sizes = dict(zip("abcde", data.draw(shapes(limits)), strict=False))
    dims = transfer_shape([Symbol(letter) for letter in sizes], plain, name, dtype=dtype)
    real = placed(noise(tuple(sizes.values()), dtype.numpy), name)
    assert tuple(evaluate(dim, sizes) for dim in dims) == real.shape


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "c16"])
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("NC1HWC0", (3, 37, 61, 83)),
        ("NCHW8c", (2, 21, 131, 103)),
        ("FRACTAL_Z", (205, 301, 3, 3)),
        ("FRACTAL_Z_C04", (2501, 3, 11, 13)),
        ("OIHW16i16o", (205, 301, 3, 3)),
        ("FRACTAL_NZ", (1, 701, 1003)),
    ],
)
def test_tensors_larger_than_a_cache_block(name, shape, dtype):
    array, plain = noise(shape, dtype), FORMULAS[name][0]
    packed = transfer(array, plain, name)
    assert bits(packed) == bits(placed(array, name))
    assert bits(transfer(packed, name, plain, shape=shape)) == bits(array)


@given(st.permutations("NCHW"), st.permutations("NCHW"), st.data(), st.sampled_from(DTYPES), STYLES)
def test_plain_layouts_transpose(source, target, data, dtype, style):
    source, target = "".join(source), "".join(target)
    array = noise(data.draw(shapes((3, 70, 7, 70))), dtype)
    result = transfer(scattered(array, style), source, target)
    assert bits(result) == bits(array.transpose([source.index(axis) for axis in target]))
    assert not np.shares_memory(result, array)


FEATURES = st.sampled_from(["NC1HWC0", "C1HWNCoC0", "FRACTAL_Z", "FRACTAL_Z_C04", "NCHW8c"])


@given(FEATURES, FEATURES, st.permutations("NCHW"), st.data())
def test_any_two_layouts_of_the_same_axes_convert(source, target, order, data):
    depth = 4 if "FRACTAL_Z_C04" in (source, target) else 40
    array = noise(data.draw(shapes((20, depth, 3, 3))), "u2")
    packed, order = placed(array, source), "".join(order)
    assert bits(transfer(packed, source, target, shape=array.shape)) == bits(placed(array, target))
    moved = np.einsum(f"NCHW->{order}", array)
    assert bits(transfer(moved, order, source)) == bits(packed)
    assert bits(transfer(packed, source, order, shape=moved.shape)) == bits(moved)


@given(shapes((20, 20, 2, 2)))
def test_repacking_zeroes_dirty_padding(shape):
    array = noise(shape, "u2")
    dirty = np.where((clean := placed(array, "FRACTAL_Z")) == 0, np.uint16(7), clean)
    assert bits(transfer(dirty, "FRACTAL_Z", "FRACTAL_Z", shape=shape)) == bits(clean)


@given(st.integers(2, 40), shapes((9, 9, 2, 2)).filter(all), st.sampled_from(["u1", "u2"]))
def test_groups_share_block_diagonal_matrices(groups, shape, dtype):
    filters, depth, *window = shape
    array = noise((groups * filters, depth, *window), dtype)
    cube = 32 if dtype == "u1" else 16
    share = min(groups, math.lcm(math.lcm(depth, cube) // depth, math.lcm(filters, 16) // filters))
    matrices = np.zeros((up(groups, share), share * filters, share * depth, *window), dtype)
    for group, block in enumerate(np.split(array, groups)):
        row, column = group % share * filters, group % share * depth
        matrices[group // share, row : row + filters, column : column + depth] = block
    expected = np.concatenate([placed(matrix, "FRACTAL_Z") for matrix in matrices])
    packed = transfer(array.transpose(2, 3, 1, 0), "HWCN", "FRACTAL_Z", groups=groups)
    assert bits(packed) == bits(expected)
    options = {"shape": array.shape, "groups": groups}
    assert bits(transfer(packed, "FRACTAL_Z", "NCHW", **options)) == bits(array)
    repacked = transfer(packed, "FRACTAL_Z", "NC1HWC0", **options)
    assert bits(repacked) == bits(placed(array, "NC1HWC0"))


def test_matrix_layouts_go_by_position():
    array = noise((2, 3, 17, 5), "u2")
    expected = placed(array.reshape(6, 17, 5), "FRACTAL_NZ").reshape(2, 3, 1, 2, 16, 16)
    for source in "ND", "NCHW", "NHWC":
        assert bits(transfer(array, source, "FRACTAL_NZ")) == bits(expected)
    vector = noise((17,), "u2")
    packed = transfer(vector, "ND", "FRACTAL_NZ")
    assert bits(packed) == bits(placed(vector[None, None], "FRACTAL_NZ")[0])
    tiles = transfer(packed, "FRACTAL_NZ", "FRACTAL_ZZ", shape=[17])
    assert bits(tiles) == bits(placed(vector[None, None], "FRACTAL_ZZ")[0])


def test_a_broadcast_array_is_written_out():
    array = np.broadcast_to(noise((1, 37, 1, 70), "u1"), (2, 37, 9, 70))
    assert bits(transfer(array, "NCHW", "NC1HWC0")) == bits(placed(array, "NC1HWC0"))


@pytest.mark.parametrize(
    ("source", "target", "shape"),
    [
        ("NCHW", "NC1HWC0", (1, 37, 301, 301)),
        ("NC1HWC0", "NHWC8c", (1, 37, 301, 301)),
        ("FRACTAL_Z", "NCHW", (701, 501, 3, 3)),
        ("NCHW", "FRACTAL_Z_C04", (9001, 3, 11, 11)),
    ],
)
def test_there_is_no_temporary_of_the_size_of_the_tensor(source, target, shape):
    array = noise(shape, "u4")
    given = transfer(array, "NCHW", source)
    tracemalloc.start()
    result = transfer(given, source, target, shape=shape)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - result.nbytes < array.nbytes / 4
    assert bits(result) == bits(transfer(array, "NCHW", target))


def huge(*shape):
    return np.broadcast_to(np.uint8(1), shape)


FEATURE, PACKED = np.ones((1, 3, 2, 2), "f2"), np.ones((1, 1, 2, 2, 16), "f2")


@pytest.mark.parametrize(
    ("array", "source", "target", "options", "message"),
    [
        (FEATURE[0], "NCHW", "NC1HWC0", {}, "NCHW needs a tensor of rank 4"),
        (FEATURE[0], "NHWC", "FRACTAL_NZ", {}, "NHWC needs a tensor of rank 4"),
        (np.float32(1), "ND", "FRACTAL_NZ", {}, "rank 1 or more"),
        (FEATURE, "NCHW", "FRACTAL_X", {}, "unknown layout. Did you mean FRACTAL_Z"),
        (FEATURE, "NCHW", "NCDHW", {}, "has the axes NCHW, but NCDHW has NCDHW"),
        (FEATURE, "ND", "NC1HWC0", {}, "needs axes with names"),
        (FEATURE, "NCHW", "NHWC", {"shape": (1, 3, 2, 2)}, r"is \[1, 2, 2, 3\] in NHWC"),
        (FEATURE, "NCHW", "NC1HWC0", {"shape": (1, 4, 2, 2)}, r"not \[1, 4, 2, 2\]"),
        (FEATURE, "NCHW", "NC1HWC0", {"groups": 2}, "NC1HWC0 has no groups"),
        (FEATURE, "NCHW", "FRACTAL_Z", {"groups": 2}, "1 filters do not divide into 2"),
        (FEATURE, "NCHW", "FRACTAL_Z", {"groups": 0}, "groups must be a positive integer"),
        (FEATURE, "NCHW", "NC1HWC0", {"cube": -16}, "cube must be a positive integer"),
        (np.ones((1, 5, 1, 1)), "NCHW", "FRACTAL_Z_C04", {}, "holds C up to 4, not 5"),
        (FEATURE.astype(object), "NCHW", "NC1HWC0", {}, "fixed size"),
        ([[1], [1, 2]], "HW", "WH", {}, "numpy cannot read"),
        (PACKED, "NC1HWC0", "NCHW", {}, "needs the plain shape"),
        (PACKED, "NC1HWC0", "NCHW", {"shape": (1, 17, 2, 2)}, r"is \[1, 2, 2, 2, 16\] in NC1"),
        (PACKED[0], "NC1HWC0", "NCHW", {"shape": (1, 3, 2, 2)}, r"not \[1, 2, 2, 16\]"),
        (PACKED, "NC1HWC0", "NCHW", {"shape": (1, -3, 2, 2)}, "negative"),
        (PACKED, "NC1HWC0", "NCHW", {"shape": (1, 3.0, 2, 2)}, "must be an integer"),
        (PACKED, "NC1HWC0", "NCHW", {"shape": (1, Symbol("c"), 2, 2)}, "must be numbers"),
        (PACKED, "NC1HWC0", "NCHW", {"shape": (2**41, 0, 1, 1)}, r"2\*\*40"),
        (huge(2**20, 2**20, 2, 1), "NCHW", "NHWC", {}, r"2\*\*40"),
        (huge(2**20, 1, 2**20, 1), "NCHW", "NC1HWC0", {}, r"2\*\*40"),
    ],
)
def test_bad_input_is_explained(array, source, target, options, message):
    with pytest.raises(loco.LocoError, match=message):
        transfer(array, source, target, **options)


def test_the_item_limit_is_inclusive_and_spares_empty_tensors():
    assert transfer_shape([2**20, 2**20], "HW", "WH") == (2**20, 2**20)
    assert transfer(huge(0, 2**41), "ND", "ND").shape == (0, 2**41)


def test_symbolic_shapes_state_what_they_need():
    reasoner, (n, c, tiles) = Reasoner(), map(Symbol, ("n", "c", "tiles"))
    transfer_shape([n, c, 3, 3], "NCHW", "FRACTAL_Z_C04", cube=16, reasoner=reasoner)
    assert [str(condition) for _, condition in reasoner.statements] == ["c <= 4"]
    transfer_shape([n, tiles, 3, 3, 8], "NCHW8c", "NHWC", shape=[n, 3, 3, 20], reasoner=reasoner)
    assert reasoner.simplify(tiles) == 3


def test_a_shape_without_a_formula_is_declined():
    with pytest.raises(loco.Declined, match="follows the dtype"):
        transfer_shape([1, 2, 3, 4], "NCHW", "NC1HWC0")
    with pytest.raises(loco.Declined, match="N and C are numbers"):
        transfer_shape([4, Symbol("c"), 3, 3], "NCHW", Layout.of("FRACTAL_Z", cube=16, groups=2))
