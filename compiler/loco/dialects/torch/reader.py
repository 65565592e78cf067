"""Reads an exported program: its inputs and weights, its nodes, and its outputs."""

import importlib
import io
import os
from collections.abc import Mapping, Sequence
from typing import Any

from loco import FormatError, Graph, Pull, Push, TensorType
from loco.dialects.torch.aliasing import Held
from loco.dialects.torch.archive import Archive, dtype_of
from loco.dialects.torch.serialised import names_in
from loco.dialects.torch.sizes import StoredSizes
from loco.dialects.torch.stored import Weight
from loco.dialects.torch.translation import SCALAR_DTYPES, Translation
from loco.garbage import collector_paused
from loco.symbolic import DimLike

Shapes = Mapping[str, Sequence[DimLike]]
_WEIGHTS = ("parameter", "buffer", "tensor_constant")
_MUTATIONS = {
    "buffer_mutation": "buffer_name",
    "parameter_mutation": "parameter_name",
    "user_input_mutation": "user_input_name",
}


@collector_paused
def read_program(source: Any, *, inputs: Shapes | None = None) -> Graph:
    """The graph of a `torch.export` program. Its values keep their names.

    The outputs are the program's own, and then `NAME_updated` for each input or buffer that it
    writes to.

    Args:
        source: The path of a `.pt2` archive, a binary stream of one, which is then kept open for
            the weights, or an `ExportedProgram`.
        inputs: The dims of some inputs, by name. torch does not store the names of dims.

    Raises:
        FormatError: If the archive cannot be read, or has a write that cannot be followed.
    """
    if isinstance(source, str | os.PathLike):
        source = open(source, "rb")  # noqa: SIM115 - the archive closes it
    elif hasattr(source, "graph_signature"):
        program, source = source, io.BytesIO()
        importlib.import_module("torch.export").save(program, source)
    try:
        return _read(Archive(source), inputs or {})
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        if isinstance(error, FormatError):
            raise
        raise FormatError(f"the program is malformed: {type(error).__name__}: {error}") from error


def _read(archive: Archive, given: Shapes) -> Graph:
    module = archive.program()["graph_module"]
    serialised, signature = module["graph"], module["signature"]
    specs = [next(iter(spec.items())) for spec in signature["input_specs"]]
    users = names_in([spec["arg"] for kind, spec in specs if kind == "user_input"])
    metas = {n: serialised["tensor_values"][n] for n, kind in users if n and kind == "tensor"}
    graph, sizes = Graph(), StoredSizes(metas, given)
    translation, labels = Translation(serialised, graph, sizes), {}
    for name, kind in users:
        if name is not None:
            dtype = dtype_of(metas[name]["dtype"]) if kind == "tensor" else SCALAR_DTYPES[kind]
            pull = Pull(TensorType(dtype, sizes.inputs.get(name, ())), name=name)
            translation.held[name] = labels[name] = Held(graph.add(pull))
            pull.location = None
    for role, spec in specs:
        if role in _WEIGHTS:
            name, path = spec["arg"]["name"], spec[f"{role}_name"]
            weight = graph.load(Weight(archive.weight(path), path, name=name))
            translation.held[name] = labels[path] = Held(weight)
        elif role not in ("user_input", "constant_input"):
            raise FormatError(f"the program takes a {role.replace('_', ' ')}, which loco lacks")
    translation.run()
    updates = {label: held.read(translation.add) for label, held in labels.items() if held.writes}
    taken = {pull.name for pull in graph.inputs}
    for output, spec in zip(serialised["outputs"], signature["output_specs"], strict=True):
        [(role, details)] = spec.items()
        for value in translation.values([output]):
            if role in _MUTATIONS:
                updates[details[_MUTATIONS[role]]] = value
            else:
                graph.load(Push(value, name=_claim(names_in([output])[0][0] or "output", taken)))
    for label, value in updates.items():
        graph.load(Push(value, name=_claim(f"{label}_updated", taken)))
    return graph


def _claim(stem: str, taken: set[str | None]) -> str:
    """Take `stem` as a name, or else the first of `stem_2`, `stem_3`... that is free."""
    name, count = stem, 1
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    taken.add(name)
    return name
