"""Reads and infers the model that a command was given, whatever its format."""

import argparse
import difflib
import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from loco import FormatError, Graph, ShapeError, Symbol, TensorType, Value, apply, conditions, equal
from loco.cli.options import DimRange, parse_dims, parse_inputs
from loco.inference import input_symbols, provided_rules
from loco.ir import Push, walk
from loco.symbolic import Claim, Dim, DimLike, Facts, all_of, symbols_of

if TYPE_CHECKING:
    from onnx import ModelProto

_TFLITE_SUFFIXES = (".tflite", ".circle", ".lite")
_DIALECT_MODULES = {
    "canonical": "loco.dialects.canonical",
    "onnx": "loco.dialects.onnx",
    "com.microsoft": "loco.dialects.onnx",
    "tflite": "loco.dialects.tflite",
    "circle": "loco.dialects.tflite",
}
Shapes = Mapping[str, Sequence[DimLike]]


@attrs.define
class Model:
    """A model file, read as the command line asks.

    Attributes:
        proto: The file's content if it is ONNX.
    """

    arguments: argparse.Namespace
    graph: Graph
    proto: "ModelProto | None"

    def check(self) -> list[ShapeError]:
        """Infer the graph, and return its errors."""
        errors = apply(*provided_rules(), assume=self.arguments.assume).check(self.graph)
        if errors and (self.arguments.dim or self.arguments.input):
            errors[0].notes += self._broken_conditions()
        return errors

    def infer(self) -> None:
        """Infer the graph, and raise its errors as a group."""
        if errors := self.check():
            raise ExceptionGroup("the model is inconsistent", errors)

    def reread(self, **changes: object) -> "Model":
        """The same file under other options."""
        return read(argparse.Namespace(**vars(self.arguments) | changes), self.proto)

    def check_not_overwritten_by(self, output: Path) -> None:
        """Refuse to write another format over the model."""
        path: Path = self.arguments.model
        if output.exists() and output.samefile(path) and path.suffix.lower() != ".loco":
            raise FormatError(f"-o would overwrite the model {path}")

    def find(self, name: str) -> Value:
        """The tensor of this name."""
        nodes = sorted(
            walk(self.graph),
            key=lambda node: (node.graph is not self.graph, isinstance(node, Push)),
        )
        values = [value for node in nodes for value in node.results]
        for value in values:
            if value.name == name:
                return value.value if isinstance(value, Push) else value
        guesses = difflib.get_close_matches(name, [value.name for value in values if value.name])
        hint = (
            f"; did you mean {' or '.join(map(repr, dict.fromkeys(guesses)))}?" if guesses else ""
        )
        raise FormatError(f"the model has no tensor {name!r}{hint}")

    def _broken_conditions(self) -> list[str]:
        """With sizes filled in a rule sees only numbers, so ask the unspecialised model."""
        general = self.reread(dim=[], input=[])
        if general.check():
            return []
        given = {pull.name: pull.type for pull in self.graph.inputs}
        sizes: dict[Symbol, Dim] = {}
        for pull in general.graph.inputs:
            new = given.get(pull.name)
            if isinstance(pull.type, TensorType) and isinstance(new, TensorType):
                pairs = zip(pull.type.known_dims or (), new.known_dims or (), strict=False)
                sizes |= {
                    old: dim for old, dim in pairs if isinstance(old, Symbol) and old is not dim
                }
        facts = Facts()
        facts.learn(all_of(self.graph.declared))
        return [
            f"the given sizes break the model's condition {c.condition}, which {c.node} needs"
            for c in conditions(general.graph)
            if c.kind == "requires" and facts.decide(c.condition.substitute(sizes)) is False
        ]


def check_named_as_onnx(output: Path) -> None:
    """Refuse to write ONNX under a name that `read` would take for another format."""
    suffix = output.suffix.lower()
    if suffix == ".loco" or suffix in _TFLITE_SUFFIXES:
        hint = "; `loco print -o` writes .loco files" if suffix == ".loco" else ""
        raise FormatError(f"-o writes ONNX, not {output.suffix}{hint}")


def read(arguments: argparse.Namespace, proto: "ModelProto | None" = None) -> Model:
    """Read the model that the options of `add_model_arguments` describe, without inferring it."""
    from loco.cli.plugins import load_plugins

    path: Path = arguments.model
    shapes, ranges = parse_inputs(arguments.input), parse_dims(arguments.dim)
    path.open("rb").close()  # one plain message for a missing or unreadable file
    load_plugins(arguments.plugin)
    if arguments.signature is not None and path.suffix.lower() not in _TFLITE_SUFFIXES:
        raise FormatError("--signature applies only to TFLite and Circle models")
    if path.suffix.lower() in _TFLITE_SUFFIXES:
        from loco.dialects import tflite

        graph = tflite.read_model(path, signature=arguments.signature, inputs=shapes)
    elif path.suffix.lower() == ".loco":
        graph = _read_text(path, shapes)
    else:
        from loco.dialects import onnx
        from loco.dialects.onnx.model_files import load_model

        proto = load_model(path) if proto is None else proto
        constant = arguments.constant_initializers
        graph = onnx.read_model(
            proto, inputs=shapes, constant_initializers=constant, folder=path.parent
        )
    _declare(graph, ranges)
    return Model(arguments, graph, proto)


def _read_text(path: Path, shapes: Shapes) -> Graph:
    from loco import text

    for dialect in text.dialects_in(path.read_text("utf-8-sig", errors="replace")):
        module = _DIALECT_MODULES.get("onnx" if dialect.startswith("ai.onnx") else dialect)
        if module is not None:
            importlib.import_module(module)
    graph = text.load(path)
    pulls = {pull.name: pull for pull in graph.inputs}
    for name, shape in shapes.items():
        if name not in pulls:
            raise FormatError(
                f"there is no input {name!r}; the inputs are {', '.join(map(str, pulls))}"
            )
        pulls[name].shape = shape
    return graph


def _declare(graph: Graph, ranges: Sequence[DimRange]) -> None:
    known = input_symbols(graph)
    facts = Facts()
    for name, low, high in ranges:
        [dim] = graph.dim_namer.dims("", [name])
        if not symbols_of(dim) or not known.keys() >= set(symbols_of(dim)):
            names = ", ".join(map(str, known)) or "none"
            raise FormatError(f"there is no input dim {name!r}; the model has {names}")
        claim: Claim = (
            equal(dim, low) if low == high else all_of([dim >= low, high is None or dim <= high])
        )
        if not facts.learn(claim):
            raise FormatError(f"the --dim options for {name!r} contradict each other")
        graph.declare(claim)
