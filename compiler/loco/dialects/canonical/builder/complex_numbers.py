"""Complex numbers and their parts."""

import contextlib

import numpy as np

from loco import shapes
from loco.dialects.canonical.base import as_tuple
from loco.dialects.canonical.builder.reductions import ReductionFunctions
from loco.dialects.canonical.builder.var import Operand, Var
from loco.dialects.canonical.complex_numbers import AsComplex, AsReal
from loco.dialects.canonical.creation import ConstGen
from loco.dialects.canonical.indexing import Gather, Slice
from loco.dialects.canonical.views import BroadcastTo, Reshaping, TensorTranspose
from loco.errors import Declined


class ComplexFunctions(ReductionFunctions):
    """Few runtimes have complex tensors, so none is left where the parts are at hand."""

    def as_complex(self, x: Var) -> Var:
        """The complex numbers whose real and imaginary parts lie along the last axis."""
        return self.call(AsComplex, x)

    def as_real(self, x: Var) -> Var:
        """The real and the imaginary part of each complex number, along a new last axis."""
        if x.tensor.dtype is not None and x.dtype.kind == "complex":
            with contextlib.suppress(Declined):
                return self._pairs_behind(x)
        return self.call(AsReal, x)

    def from_parts(self, real: Operand, imag: Operand) -> Var:
        """`real + imag * 1j`."""
        return self.as_complex(
            self.stack(self.broadcast_arrays(*self.promote(real, imag)), axis=-1)
        )

    def real(self, x: Var) -> Var:
        """The real part of each element."""
        return self.as_real(x)[..., 0] if x.dtype.kind == "complex" else x

    def imag(self, x: Var) -> Var:
        """The imaginary part of each element."""
        return self.as_real(x)[..., 1] if x.dtype.kind == "complex" else self.zeros_like(x)

    def conj(self, x: Var) -> Var:
        """The complex conjugate of each element."""
        return self.from_parts(self.real(x), -self.imag(x)) if x.dtype.kind == "complex" else x

    def _pairs_behind(self, x: Var) -> Var:
        """The pairs from which `x` was made, moved as its elements were since. Else it declines."""
        node = x.value.node
        if x.value in self._root.outer:
            raise Declined("an expansion does not look behind its operands")
        if isinstance(node, AsComplex):
            return self._var(node.input)
        if isinstance(node, ConstGen):
            return self.asarray(np.stack([node.tensor.array.real, node.tensor.array.imag], axis=-1))
        if not isinstance(node, Reshaping | BroadcastTo | TensorTranspose | Slice | Gather):
            raise Declined("the parts are not at hand")
        source = self._var(node.input)
        rank, dims, pairs = source.ndim, (*x.shape, 2), self._pairs_behind(source)
        if isinstance(node, Reshaping):
            return self.reshape(pairs, dims)
        if isinstance(node, BroadcastTo):
            return self.broadcast_to(pairs, dims)
        if isinstance(node, TensorTranspose):
            return self.permute_dims(pairs, (*shapes.normalize_axes(node.perm, rank), rank))
        if isinstance(node, Gather):
            return self.take(pairs, self._var(node.indices), axis=node.axis % rank)
        ends = [None if end is None else self._var(end) for end in (node.start, node.stop)]
        axes = tuple(axis % rank for axis in as_tuple(node.axes))
        return self.call(Slice, pairs, axes, *ends, step=node.step)
