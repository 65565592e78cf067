"""Which subgraphs of a model are its entry points, and the types of their inputs."""

from collections.abc import Iterable, Mapping, Sequence

from loco import FormatError, TensorType
from loco.dialects.tflite.flatbuffer import Model
from loco.symbolic import DimLike, DimNamer


def entry_points(model: Model, signature: str | None) -> list[int]:
    """The subgraph of one signature, or else the first subgraph and those of all signatures."""
    subgraphs = {each.key: each.subgraph for each in model.signatures}
    if signature is None:
        return list(dict.fromkeys([0, *subgraphs.values()]))
    if signature not in subgraphs:
        raise FormatError(f"the model has no signature {signature!r}; it has {_listed(subgraphs)}")
    return [subgraphs[signature]]


def input_types(
    model: Model, names: Mapping[int, Sequence[str]], overrides: Mapping[str, Sequence[DimLike]]
) -> dict[int, dict[int, TensorType]]:
    """The type of each input tensor of each entry point, given the names of their tensors."""
    aliases = {
        (each.subgraph, index): alias
        for each in reversed(model.signatures)
        for index, alias in each.inputs.items()
    }
    inputs = {
        (entry, index): names[entry][index]
        for entry in names
        for index in model.subgraphs[entry].inputs
    }
    known = {*inputs.values()} | {aliases[key] for key in inputs.keys() & aliases.keys()}
    for name in overrides:
        if name not in known:
            raise FormatError(f"the model has no input {name!r}; it has {_listed(inputs.values())}")
    namer = DimNamer(dim for shape in overrides.values() for dim in shape)
    marks_ranks = any(tensor.has_rank for each in model.subgraphs for tensor in each.tensors)
    types: dict[int, dict[int, TensorType]] = {entry: {} for entry in names}
    for (entry, index), name in inputs.items():
        tensor, alias = model.subgraphs[entry].tensors[index], aliases.get((entry, index), name)
        shape: Sequence[DimLike] | None = tensor.type.dims if marks_ranks else tensor.dims
        if name in overrides or (alias in overrides and alias not in inputs.values()):
            shape = overrides[name if name in overrides else alias]
        stem = alias if len(names) == 1 else name  # signatures tend to share their aliases
        dims = None if shape is None else namer.dims(stem, shape)
        types[entry][index] = TensorType(tensor.dtype, dims)
    return types


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"
