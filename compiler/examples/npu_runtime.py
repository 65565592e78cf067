"""Stands in for the NPU's hardware and its host, for the code that `npu.py` emits."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

import loco
from loco import Array

FOLDER = Path(__file__).parent
EltwiseAdd, EltwiseMul, ReLU = np.add, np.multiply, functools.partial(np.maximum, np.float32(0))


def Dense(x: Array, weights: Array, bias: Any = 0, *, relu: bool) -> Any:
    return ReLU(x @ weights + bias) if relu else x @ weights + bias


def Conv(x: Array, weights: Array, bias: Any = 0, *, stride: Any, pad: Any, relu: bool) -> Any:
    padded, (down, across) = np.pad(x, [(0, 0), (0, 0), *pad]), np.broadcast_to(stride, 2)
    axes: Any = (2, 3)  # the stubs of numpy 2.1 allow only one
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2:], axes)
    y = np.tensordot(windows[:, :, ::down, ::across], weights, ([1, 4, 5], [1, 2, 3])) + bias
    return np.moveaxis(ReLU(y) if relu else y, 3, 1)


def place(arena: Array, offset: int, array: Array) -> Array:
    view: Array = np.ndarray(array.shape, array.dtype, arena, offset)
    view[...] = array
    return view


weight = functools.cache(lambda name: np.load(FOLDER / f"{name}.npy"))
_function = functools.cache(lambda name: loco.formats.load(FOLDER / f"{name}.loco"))


def host(name: str, arguments: list[Array]) -> list[Array]:
    return [array.copy() for array in loco.interpreter.run(_function(name), arguments)]
