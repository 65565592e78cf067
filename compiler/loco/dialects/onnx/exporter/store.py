"""The names and the constants of a model that is being written."""

import itertools
from collections.abc import Hashable, Iterable

from onnx import GraphProto, TensorProto

from loco import Declined, FormatError, Tensor
from loco.dialects.onnx.writer.nodes import tensor_proto

_MAX_SHARED_BYTES = 256


class Store:
    """Hands out names that are unique in a whole model, and keeps its initializers.

    Args:
        wanted: The names that values would like, which are never invented.
    """

    def __init__(self, proto: GraphProto, wanted: Iterable[str | None]) -> None:
        self._proto, self._wanted = proto, set(wanted)
        self._taken: set[str] = set()
        self._serials = itertools.count()
        self._constants: dict[Hashable, str] = {}

    def claim(self, name: str | None) -> bool:
        """Take a name, and say whether it was free."""
        if not name or name in self._taken:
            return False
        self._taken.add(name)
        return True

    def invent(self, stem: str) -> str:
        """A new name."""
        while (name := f"{stem}_{next(self._serials)}") in self._wanted or not self.claim(name):
            pass
        return name

    def constant(self, tensor: Tensor, wanted: str | None = None) -> str:
        """The name of an initializer that holds a tensor."""
        is_small = tensor.dtype.bits is not None and tensor.nbytes <= _MAX_SHARED_BYTES
        try:
            key = (
                (tensor.dtype, tensor.shape, tensor.tobytes()) if is_small and not wanted else None
            )
            stored = None if key in self._constants else tensor_proto(tensor)
        except Declined as error:
            raise FormatError(
                f"the constant {wanted or tensor} cannot be written: {error}"
            ) from None
        if stored is None:
            return self._constants[key]
        name = wanted if wanted and self.claim(wanted) else self.invent("constant")
        if isinstance(stored, TensorProto):
            (entry := self._proto.initializer.add()).CopyFrom(stored)
            entry.name = name
        else:
            (sparse := self._proto.sparse_initializer.add()).CopyFrom(stored)
            sparse.values.name = name
        if key is not None:
            self._constants[key] = name
        return name
