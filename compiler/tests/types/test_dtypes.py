import pickle

import ml_dtypes
import numpy as np
import pytest

import loco
from loco import DType

DTYPES = list(DType.by_name.values())


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.bits], ids=str)
def test_numpy_agrees(dtype):
    assert DType.of(dtype.numpy) is DType.of(dtype.numpy.type) is dtype
    assert pickle.loads(pickle.dumps(dtype)) is dtype
    assert dtype.itemsize == dtype.numpy.itemsize
    if dtype.is_integer:
        info = ml_dtypes.iinfo(dtype.numpy)
        assert (dtype.limits, dtype.bits) == ((info.min, info.max), info.bits)
    elif dtype.is_float:
        assert dtype.bits == ml_dtypes.finfo(dtype.numpy).bits


def test_spellings():
    assert DType.of(" Float32") is DType.of(np.dtype(">f4")) is loco.float32
    assert [DType.of(x) for x in (bool, float, str)] == [loco.bool_, loco.float64, loco.string]
    for unknown in "float33", None, np.dtype("M8[s]"), np.floating:
        with pytest.raises(loco.LocoError, match="is not a dtype"):
            DType.of(unknown)


def test_torch_agrees():
    torch = pytest.importorskip("torch")
    shared = [dtype for dtype in DTYPES if hasattr(torch, dtype.name)]
    assert {loco.bfloat16, loco.bool_, loco.uint64, loco.int4} <= set(shared)
    for dtype in shared:
        assert DType.of(dtype.torch) is dtype
        assert dtype.torch.itemsize == dtype.itemsize
    with pytest.raises(loco.LocoError, match="torch has no dtype for string"):
        loco.Tensor(["a"]).to_torch()


def test_onnx_agrees():
    onnx = pytest.importorskip("onnx")
    from loco.dialects.onnx.dtypes import from_onnx, to_onnx

    for code in onnx.helper.get_all_tensor_dtypes():
        assert from_onnx(code).numpy == onnx.helper.tensor_dtype_to_np_dtype(code)
        assert to_onnx(from_onnx(code)) == code
    with pytest.raises(loco.LocoError, match="not an ONNX dtype"):
        from_onnx(0)
    with pytest.raises(loco.LocoError, match="ONNX has no variant"):
        to_onnx(loco.variant)


def test_tflite_agrees():
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    from loco.dialects.tflite.dtypes import CODE_BY_DTYPE, DTYPE_BY_CODE

    codes = {name: code for name, code in vars(schema.TensorType).items() if name.isupper()}
    assert len(codes) >= 19
    for name, code in codes.items():
        assert DTYPE_BY_CODE[code] is DType.of(name)
        assert CODE_BY_DTYPE[DType.of(name)] == code
