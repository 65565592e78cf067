import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loco
from loco import Tensor, TensorType

SIZED = [dtype for dtype in loco.DType.by_name.values() if dtype.bits]
IN_TORCH = "bool int8 uint8 int32 int64 float16 bfloat16 float32 complex64 float8_e4m3fn "
IN_TORCH += "float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("data", "dtype", "expected", "values"),
    [
        (3, None, loco.int64, 3),
        (True, None, loco.bool_, True),
        ([[1.5], [2]], loco.float16, loco.float16, [[1.5], [2]]),
        ([], loco.int32, loco.int32, []),
        ([2.0], loco.int8, loco.int8, [2]),
        ([2**64 - 1, 0], loco.uint64, loco.uint64, [2**64 - 1, 0]),
        ([-8, 7], loco.int4, loco.int4, [-8, 7]),
        (np.array([1, 2], ">i2"), None, loco.int16, [1, 2]),
        (np.float32(2), None, loco.float32, 2),
        (["a", "bc"], None, loco.string, ["a", "bc"]),
        ([b"a\0"], None, loco.string, [b"a\0"]),
    ],
)
def test_python_and_numpy_data(data, dtype, expected, values):
    tensor = Tensor(data, dtype)
    assert (tensor.dtype, tensor.array.dtype) == (expected, expected.numpy)
    assert tensor.array.tolist() == values


@pytest.mark.parametrize(
    ("data", "dtype", "message"),
    [
        ([[1], [1, 2]], None, "cannot make a tensor"),
        (None, None, "neither a string nor a number"),
        ([2**70], None, "neither a string nor a number"),
        (["a", 1], None, "neither a string nor a number"),
        ([None], loco.float32, "not a number"),
        ([1.5], loco.int32, "int32 cannot hold 1.5"),
        (np.array([1, 300]), loco.int8, "int8 cannot hold 300"),
        (np.array([-1]), loco.uint64, "uint64 cannot hold -1"),
        (np.array([9]), loco.int4, "int4 cannot hold 9"),
        (np.array(np.nan), loco.int64, "cannot hold nan"),
        ([1j], loco.float32, "imaginary"),
        (b"1234", loco.float32, "from_bytes"),
        (np.broadcast_to(np.int8(0), (2**41,)), None, r"2\*\*40"),
    ],
)
def test_data_is_never_lost_in_silence(data, dtype, message):
    with pytest.raises(loco.LocoError, match=message):
        Tensor(data, dtype)


@pytest.mark.parametrize("size", [3, 5000])
def test_later_writes_do_not_reach_a_tensor(size):
    array = np.zeros(size, np.int64)
    guarded = array.view()
    guarded.flags.writeable = False
    buffer = bytearray(8 * size)
    unpickled = pickle.loads(pickle.dumps(array, protocol=4))
    tensors = [Tensor(array), Tensor(guarded), Tensor(memoryview(array)), Tensor(unpickled)]
    tensors.append(Tensor.from_bytes(memoryview(buffer).toreadonly(), loco.int64, [size]))
    array[0] = buffer[0] = unpickled[0] = 1
    assert not any(tensor.array.any() for tensor in tensors)


def test_the_data_cannot_be_made_writable():
    with pytest.raises(ValueError, match="WRITEABLE"):
        Tensor([1, 2]).array.flags.writeable = True


def test_memory_is_shared_where_that_is_safe_or_promised():
    data = bytes(8000)
    frozen, large = np.frombuffer(data, np.float32), np.zeros(2000)
    tensor = Tensor.from_bytes(data, loco.float32, [2000])
    for array in tensor.array, Tensor(frozen).array, Tensor(tensor).array, np.asarray(tensor):
        assert np.shares_memory(array, frozen)
    assert np.shares_memory(Tensor(large, copy=False).array, large)
    assert np.array(tensor).flags.writeable


def test_inferred_facts_survive_a_broken_promise():
    sizes = np.array([2, 3])
    tensor = Tensor(sizes, copy=False)
    sizes[0] = 7
    assert tensor.type.items == (2, 3)


@pytest.mark.parametrize("name", IN_TORCH.split())
def test_torch_both_ways(torch, name):
    dtype = loco.DType.of(name)
    original = torch.tensor([[1, 2, 4], [8, 1, 2]]).to(dtype.torch).T
    tensor = Tensor(original)
    assert tensor.dtype is dtype is loco.DType.of(original.dtype)
    assert tensor.array.tolist() == original.tolist()
    back = tensor.to_torch()
    assert (back.dtype, back.tolist()) == (original.dtype, original.tolist())
    expected = original.tolist()
    original.zero_(), back.zero_()
    assert tensor.array.tolist() == expected


def test_torch_tensors_with_state_outside_their_data(torch):
    assert Tensor(torch.nn.Parameter(torch.ones(2))).array.tolist() == [1, 1]
    conjugate = torch.tensor([1 + 2j]).conj()
    assert Tensor(conjugate).array.tolist() == [1 - 2j]
    assert Tensor(conjugate.imag).array.tolist() == [-2]
    assert Tensor(torch.tensor(2, dtype=torch.bfloat16), loco.float32).array.tolist() == 2
    for unreadable in torch.empty(2, device="meta"), torch.eye(2).to_sparse():
        with pytest.raises(loco.LocoError, match="dense and on the CPU"):
            Tensor(unreadable)


@pytest.mark.parametrize("dtype", [loco.bfloat16, loco.int32])
def test_a_producer_from_before_dlpack_had_versions(dtype):
    class Producer:
        def __dlpack__(self, stream=None):
            return Tensor([1, 2], dtype).__dlpack__()

    assert Tensor(Producer()) == Tensor([1, 2], dtype)


@given(st.sampled_from(SIZED), st.lists(st.integers(0, 3), max_size=3), st.data())
def test_raw_bytes_are_those_of_onnx(dtype, shape, data):
    helper = pytest.importorskip("onnx.numpy_helper")
    size = int(np.prod(shape)) * dtype.itemsize
    octets = np.frombuffer(data.draw(st.binary(min_size=size, max_size=size)), np.uint8)
    mask = 1 if dtype is loco.bool_ else 2 ** min(dtype.bits, 8) - 1
    array = (octets & mask).view(dtype.numpy).reshape(shape)
    raw, tensor = helper.from_array(array).raw_data, Tensor(array)
    assert (tensor.tobytes(), tensor.nbytes) == (raw, len(raw))
    assert Tensor.from_bytes(raw, dtype, shape) == tensor


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((bytes(7), loco.float32, [2]), r"float32\[2\] takes 8 bytes, not 7"),
        ((bytes(3), loco.int4, [3]), "takes 2 bytes, not 3"),
        ((b"", loco.int8, [-1]), "negative"),
        ((b"", loco.int8, [2**41]), r"2\*\*40"),
        ((b"", loco.int8, [loco.Symbol("n")]), "are numbers"),
        ((b"a", loco.string, [1]), "no fixed size"),
        (("a", loco.int8, [1]), "not str"),
        ((bytes(3), loco.int8, [3], "NCHW"), "stores 4 dims"),
        ((bytes(16), loco.int8, [1, 1, 1, 1, 16], "NC1HWC0"), "tiles of 32"),
    ],
)
def test_a_description_must_fit_the_bytes(arguments, message):
    with pytest.raises(loco.LocoError, match=message):
        Tensor.from_bytes(*arguments)


def test_lists_of_tensors():
    assert Tensor.from_list([1, [2.0]]) == [Tensor(1), Tensor([2.0])]
    described = Tensor([[1, 2]], loco.int8, layout="HW")
    assert Tensor.from_list([b"\1\2"], [described.type]) == [described]
    with pytest.raises(loco.FormatError, match=r"tensor 1: .* 1 bytes, not 2"):
        Tensor.from_list([b"a", b"ab"], [TensorType(loco.int8, [1])] * 2)
    with pytest.raises(loco.LocoError, match="2 tensors cannot have 0 descriptions"):
        Tensor.from_list([b"a", b"b"], [])


def test_tensors_are_equal_by_description_and_bits():
    def distinct():
        nearly_zero = np.zeros(100_000)
        nearly_zero[77] = 1
        data = [0.0, -0.0, np.nan, 0, [0], [[0]], ["a"], ["b"], [1j], nearly_zero, 0 * nearly_zero]
        return [*map(Tensor, data), Tensor([[0]], layout="HW")]

    for i, first in enumerate(distinct()):
        assert [first == second for second in distinct()] == [j == i for j in range(12)]
    assert len({*distinct(), *distinct()}) == 12
    strided = np.arange(6000).reshape(60, 100).T
    assert Tensor(strided, copy=False) == Tensor(strided.copy())


def test_a_tensor_without_data_equals_only_itself():
    def load():
        raise loco.Declined("missing")

    first, second = (Tensor.deferred(loco.int8, [2], load) for _ in range(2))
    assert len({first, second, first}) == 2
    assert first.type is TensorType(loco.int8, [2])


def test_copies_keep_everything():
    tensor = Tensor([[1, 2]], loco.bfloat16, layout="HW")
    assert pickle.loads(pickle.dumps(tensor)) == tensor == copy.deepcopy(tensor)
