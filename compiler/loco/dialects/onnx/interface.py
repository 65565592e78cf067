"""What a model says about its inputs, and about the results of unknown ops."""

import functools
from collections.abc import Mapping, Sequence

from onnx import GraphProto, ValueInfoProto

from loco import UNKNOWN, Dim, FormatError, Graph, Pull, TensorType, Type
from loco.dialects.onnx.ops.control import UNSTATED
from loco.dialects.onnx.scopes import check_text
from loco.dialects.onnx.type_protos import StoredDim, read_type, stored_dims
from loco.symbolic import DimLike, DimNamer, parse_dim, symbols_of
from loco.types import expressions_in


class Interface:
    """The types of a model's inputs, with the caller's shapes in place of the stored ones."""

    def __init__(
        self, inputs: Sequence[ValueInfoProto], overrides: Mapping[str, Sequence[DimLike]]
    ) -> None:
        stored = {info.name: stored_dims(info.type) for info in inputs}
        check_text([*stored, *[dim for dims in stored.values() for dim in dims or ()]])
        for name in overrides:
            if name not in stored:
                raise FormatError(f"there is no input {name!r}; the inputs are {', '.join(stored)}")
        shapes = {**stored, **overrides}
        self.namer = namer = DimNamer(dim for dims in shapes.values() for dim in dims or ())
        self.types: dict[str, Type] = {}
        for info in inputs:
            if info.name not in overrides:
                read_dims = functools.partial(namer.stored_dims, info.name)
                self.types[info.name] = read_type(info.type, read_dims)
                continue
            type_ = read_type(info.type, _unstated)
            if not isinstance(type_, TensorType):
                raise FormatError(f"input {info.name!r} is {type_}, so it cannot be given a shape")
            self.types[info.name] = type_.with_dims(namer.dims(info.name, overrides[info.name]))
        exprs = [expr for type_ in self.types.values() for expr in expressions_in(type_)]
        self._symbols = {symbol for expr in exprs for symbol in expr.symbols}
        self._is_as_stored = all(list(dims) == stored[name] for name, dims in overrides.items())

    def trusted(self, info: ValueInfoProto | None) -> Type:
        """As much of an old annotation as can still be true of the inputs as they now are."""
        if info is None:
            return UNKNOWN
        if not self._is_as_stored:
            return read_type(info.type, _unstated)
        return read_type(info.type, lambda dims: [self._stated(dim) for dim in dims])

    def _stated(self, dim: StoredDim) -> Dim:
        try:
            formula = parse_dim(dim) if isinstance(dim, str) else dim
        except FormatError:
            return UNSTATED
        if formula is None or (isinstance(formula, int) and formula < 0):
            return UNSTATED
        return formula if self._symbols.issuperset(symbols_of(formula)) else UNSTATED


def stored_input_types(graph: Graph, proto: GraphProto) -> dict[Pull, Type | None]:
    """The type that each input has in the file, if it is there."""
    names = {pull.name for pull in graph.inputs}
    types = Interface([info for info in proto.input if info.name in names], {}).types
    return {pull: types.get(pull.name or "") for pull in graph.inputs}


def _unstated(dims: Sequence[StoredDim]) -> list[Dim]:
    return [UNSTATED] * len(dims)


def rank_and_dtype(info: ValueInfoProto) -> Type:
    """The declared type of a subgraph's input, without dims."""
    return read_type(info.type, _unstated)
