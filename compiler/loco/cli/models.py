"""Reads and infers the model that a command was given, whatever its format."""

import argparse
import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from loco import FormatError, Graph, ShapeError, Symbol, TensorType, Value, apply, conditions, equal
from loco.cli.options import DimRange, parse_dims, parse_inputs
from loco.files import BLOB_FOLDER, InputFile, destination, is_same_file
from loco.formats import Format, format_for, load
from loco.formats.onnx import Onnx
from loco.formats.registry import claimant
from loco.inference import input_symbols, provided_rules
from loco.ir import Push, walk
from loco.symbolic import Claim, Dim, Facts, all_of, symbols_of
from loco.symbolic.solving import nearest_sizes

if TYPE_CHECKING:
    from onnx import ModelProto


@attrs.define
class Model:
    """A model file, read as the command line asks."""

    arguments: argparse.Namespace
    file: InputFile
    graph: Graph

    @property
    def format(self) -> Format:
        """The format of the file."""
        return format_for(self.file.path)

    @property
    def proto(self) -> "ModelProto | None":
        """The file's content if it is ONNX."""
        format_ = self.format
        return format_.proto(self.file) if isinstance(format_, Onnx) else None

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
        return read(argparse.Namespace(**vars(self.arguments) | changes), self.file)

    def check_output(self, output: Path, written: Format | None) -> None:
        """Refuse to write under a misleading name, or over a file that the model needs.

        Every command asks this first. `written` is the output's format, or None for a picture.
        """
        path, named = self.file.path, claimant(output)
        if written is not None and named not in (None, written):
            raise FormatError(f"-o writes {written.name}, not {output.suffix}")
        if is_same_file(output, path) and written is not self.format:
            raise FormatError(f"-o would overwrite the model {path}")
        if any(is_same_file(output, file) for file in self.format.data_files(self.file)):
            raise FormatError(f"{output} holds the model's weights, and would be overwritten")
        plugins = [Path(name) for name in self.arguments.plugin if name.endswith(".py")]
        if any(is_same_file(output, plugin) for plugin in plugins):
            raise FormatError(f"-o would overwrite the plugin {output}")
        target, store = destination(output), path.resolve().parent
        is_cached = path.is_symlink() and store.name == BLOB_FOLDER
        if is_cached and target.parent == store and target.exists():
            raise FormatError(f"{output} is a blob of the cache, which other models may share")

    def find(self, name: str) -> Value:
        """The tensor of this name, or the first result of the node of this name."""
        nodes = sorted(
            walk(self.graph),
            key=lambda node: (node.graph is not self.graph, isinstance(node, Push)),
        )
        values = [value for node in nodes for value in node.results]
        for value in values:
            if value.name == name:
                return value.value if isinstance(value, Push) else value
        for node in nodes:  # as conditions and errors call it
            if node.results and name.strip() in (node.title, str(node), node.label):
                return node.results[0]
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
        required = [c for c in conditions(general.graph) if c.kind == "requires"]
        broken = [c for c in required if facts.decide(c.claim.substitute(sizes)) is False]
        notes = [
            f"the given sizes break the model's condition {c.claim}, which {c.node} needs"
            for c in broken
        ]
        pinned = {s: facts.simplify(sizes.get(s, s)) for s in input_symbols(general.graph)}
        numbers = {symbol: size for symbol, size in pinned.items() if isinstance(size, int)}
        hints = [nearest_sizes([c.claim for c in required], c.claim, numbers) for c in broken]
        return [*notes, *filter(None, dict.fromkeys(hints))]


def read(arguments: argparse.Namespace, file: InputFile | None = None) -> Model:
    """Read the model that the options of `add_model_arguments` describe, without inferring it."""
    from loco.cli.plugins import load_plugins

    file = file or InputFile(arguments.model)
    shapes, ranges = parse_inputs(arguments.input), parse_dims(arguments.dim)
    file.open().close()  # one plain message for a missing or unreadable file
    load_plugins(arguments.plugin)
    known = format_for(file.path).options
    if arguments.signature is not None and "signature" not in known:
        raise FormatError("--signature applies only to TFLite and Circle models")
    options = {name: value for name, value in vars(arguments).items() if name in known}
    graph = load(file, inputs=shapes, **options)
    _declare(graph, ranges)
    return Model(arguments, file, graph)


def _declare(graph: Graph, ranges: Sequence[DimRange]) -> None:
    known = input_symbols(graph)
    facts = Facts()
    for condition in graph.declared:
        facts.learn(condition)
    for name, low, high in ranges:
        dim = graph.dim_namer.find(name)
        strays = [s.name for s in symbols_of(low) if s not in known]
        if strays or not symbols_of(dim) or not known.keys() >= set(symbols_of(dim)):
            names, stray = ", ".join(map(str, known)) or "none", [*strays, name][0]
            raise FormatError(f"there is no input dim {stray!r}; the model has {names}")
        claim: Claim = (
            equal(dim, low) if low == high else all_of([dim >= low, high is None or dim <= high])
        )
        if not facts.learn(claim):
            earlier = ", ".join(map(str, graph.declared))
            raise FormatError(
                f"the --dim options for {name!r} contradict what is declared: {earlier}"
            )
        graph.declare(claim)
