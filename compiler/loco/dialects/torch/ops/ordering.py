"""Sorting, and the positions of extremes. Of equal elements the first comes first."""

from collections.abc import Callable

import loco
from loco import Builder, Dim, Expanded, Var
from loco.dialects.torch.base import torch_op
from loco.dialects.torch.ops.reductions import along, amax, amin, filled_axes, reduced_axes


def _position(b: Builder, find: Callable[..., Var], x: Var, dim: int | None, keepdim: bool) -> Var:
    if not filled_axes(b, x, dim):
        return b.asarray(0, loco.int64)
    return find(x, axis=dim, keepdims=keepdim)


@torch_op("argmax")
def argmax(b: Builder, input: Var, dim: int | None = None, keepdim: bool = False) -> Var:
    return _position(b, b.argmax, input, dim, keepdim)


@torch_op("argmin")
def argmin(b: Builder, input: Var, dim: int | None = None, keepdim: bool = False) -> Var:
    return _position(b, b.argmin, input, dim, keepdim)


@torch_op("max.dim")
def max_dim(b: Builder, input: Var, dim: int, keepdim: bool = False) -> Expanded:
    return amax(b, input, dim, keepdim), argmax(b, input, dim, keepdim)


@torch_op("min.dim")
def min_dim(b: Builder, input: Var, dim: int, keepdim: bool = False) -> Expanded:
    return amin(b, input, dim, keepdim), argmin(b, input, dim, keepdim)


@torch_op("argsort", "argsort.stable")
def argsort(
    b: Builder, input: Var, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> Var:
    return along(b, input, lambda x: b.argsort(x, axis=dim, descending=descending))


@torch_op("sort", "sort.stable")
def sort(
    b: Builder, input: Var, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> Expanded:
    order = argsort(b, input, dim, descending)
    return b.take_along_axis(input, order, axis=dim) if input.ndim else input, order


@torch_op("topk")
def topk(
    b: Builder, input: Var, k: Dim, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Expanded:
    if reduced_axes(input, dim):
        return b.top_k(input, k, axis=dim, largest=largest)
    b.require(k >= 0, f"k cannot be {k}")
    b.require(k <= 1, "k is more than the one element")
    return input, b.asarray(0, loco.int64)
