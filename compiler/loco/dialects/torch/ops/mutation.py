"""The ops with which the reader spells out a write in place."""

from loco import Builder, Var
from loco.dialects.torch.base import torch_op


@torch_op("loco.positions")
def positions(b: Builder, input: Var) -> Var:
    """The place of each element in row-major order. A view of it says where the view lies."""
    return b.reshape(b.arange(input.size), input.shape)


@torch_op("loco.put")
def write_at(b: Builder, input: Var, positions: Var, source: Var) -> Var:
    places = b.reshape(positions, (positions.size, 1))
    updates = b.reshape(b.broadcast_to(source, positions.shape), (positions.size,))
    return b.reshape(b.scatter_nd(b.reshape(input, (input.size,)), places, updates), input.shape)


@torch_op("copy")
def copy(b: Builder, input: Var, src: Var) -> Var:
    spare = range(src.ndim - input.ndim)  # an assignment lets leading ones go
    return b.broadcast_to(b.squeeze(src, spare).astype(input.dtype), input.shape)
