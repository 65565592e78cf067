"""Infer the dtype and shape of every tensor, and the conditions on the inputs."""

import argparse
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from loco import Constraint, FormatError, conditions, type_of
from loco.cli import models, report
from loco.cli.options import add_model_arguments
from loco.cli.terminal import print_table, printable
from loco.formats.onnx import Onnx
from loco.formats.text import Text
from loco.inference import input_type
from loco.types import Type


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT", help="write the annotated model"
    )
    parser.add_argument("--all", action="store_true", help="list every tensor")
    parser.add_argument(
        "--json", action="store_true", help="print every tensor and condition as JSON"
    )


def run(arguments: argparse.Namespace) -> int:
    model = models.read(arguments)
    if arguments.output:
        if not isinstance(model.format, Onnx | Text):
            raise FormatError(
                f"-o cannot write {model.format.name} files, which have no way to store a formula; "
                "use --json, or `loco print -o`"
            )
        model.check_output(arguments.output, model.format)
    model.infer()
    # The summary reads the proto, which writing changes.
    summary = [] if arguments.json else _summary(model)
    found = conditions(model.graph)
    if arguments.output:
        _write(model, arguments.output)
    if arguments.json:
        print(json.dumps(report.as_json(model.graph, found)))
    else:
        _print_report(model, found, summary)
    return 0


def _write(model: models.Model, path: Path) -> None:
    if model.proto is None:
        from loco import text

        text.save(model.graph, path)
        return
    from loco.dialects.onnx.annotations import annotate
    from loco.dialects.onnx.model_files import save_model

    cautious = model.reread(assume=model.arguments.assume and "bounds")
    cautious.check()
    annotate(cautious.graph)
    save_model(model.proto, path, model.file.path)


def _print_types(title: str, types: Iterable[tuple[str, Type]]) -> None:
    print_table(title, [(name, str(type_)) for name, type_ in types])


def _print_report(model: models.Model, found: list[Constraint], summary: list[str]) -> None:
    graph = model.graph
    _print_types("inputs", ((pull.label, input_type(pull)) for pull in graph.inputs))
    _print_types("outputs", ((push.label, type_of(push)) for push in graph.outputs))
    if model.arguments.all:
        _print_types("tensors", report.tensor_types(graph).items())
    print_table("conditions", report.condition_rows(found))
    print_table("sizes that depend on data", report.symbol_rows(graph, type_of))
    print(*map(printable, [*summary, *report.excessive_ranges(graph, found)]), sep="\n")


def _summary(model: models.Model) -> list[str]:
    counts = report.tally(model.graph)
    parts = [f"{counts['exact']} of {counts.total()} tensors are exact"]
    if counts["open"]:
        parts.append(f"{counts['open']} have a size that the input dims do not determine")
    if counts["unknown"]:
        parts.append(f"{counts['unknown']} have an unknown rank or dtype")
    return ["; ".join(parts), *_hints(model, counts)]


def _hints(model: models.Model, counts: Counter[str]) -> list[str]:
    hints = []
    if unruled := report.ops_without_rules(model.graph):
        names = ", ".join(f"{name} ({count})" for name, count in sorted(unruled.items()))
        hints.append(f"ops without a rule: {names}; --plugin can supply rules")
    defaults = {tensor.name for tensor in model.proto.graph.initializer} if model.proto else set()
    if counts["exact"] < counts.total() and any(
        pull.name in defaults for pull in model.graph.inputs
    ):
        fixed = model.reread(constant_initializers=True, input=[], dim=[])
        plain = model.reread(input=[], dim=[])
        if not fixed.check() and not plain.check():
            gain = report.tally(fixed.graph)["exact"] - report.tally(plain.graph)["exact"]
            if gain > 0:
                hints.append(
                    f"{gain} more would be exact with --constant-initializers, if no caller "
                    "overrides the initializers that are also inputs"
                )
    return hints
