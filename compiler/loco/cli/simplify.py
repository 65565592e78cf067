"""Shrink an ONNX model, keeping its outputs the same in every valid run."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from loco import FormatError, Graph, GraphError, ShapeError
from loco.cli import models
from loco.cli.options import add_model_arguments
from loco.cli.progress import Progress
from loco.cli.terminal import print_table, printable

if TYPE_CHECKING:
    from onnx import ModelProto


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, assumptions=False)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="where to write the result")
    add(
        "--check",
        action="store_true",
        help="first compare both models in onnxruntime, at several sizes",
    )


def run(arguments: argparse.Namespace) -> int:
    output, place = arguments.output, arguments.model
    with Progress("reading") as progress:
        model = models.read(arguments)
        original = model.proto
        if original is None:
            raise FormatError(f"only ONNX models can be simplified, and {place} is not one")
        from loco.dialects.onnx.model_files import data_files, save_model

        model.check_output(output, model.format)
        result = _simplified(model, progress)
        verdicts = _checked(model, original, result, progress) if arguments.check else []
        progress.stage = "writing"
        absent = [path for path in data_files(result, place).values() if not path.exists()]
        save_model(result, output, place)
    _print_counts(original, result)
    print_table("checked in onnxruntime", verdicts)
    if absent:
        more = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
        warning = f"the result still refers to missing weights: {absent[0]}{more}"
        print("loco: warning:", printable(warning), file=sys.stderr)
    return 0


def _simplified(model: models.Model, progress: Progress) -> ModelProto:
    from loco.dialects.onnx.simplifier import simplify_graph
    from loco.rewrite import Listener, Pass

    class Stages(Listener):
        def pass_began(self, step: Pass, graph: Graph) -> None:
            progress.stage = f"{step.name} on {len(graph):,} nodes"

    try:
        return simplify_graph(model.graph, Stages())
    except ShapeError:
        model.reread().infer()  # every error, in terms of the unedited model
        raise


def _checked(
    model: models.Model, original: ModelProto, result: ModelProto, progress: Progress
) -> list[tuple[str, str]]:
    from loco.dialects.onnx.simplifier.checking import compare
    from loco.dialects.onnx.writer import write_model

    progress.stage = "checking"
    unedited = model.reread(assume=True)  # this finds more of what the sizes must meet
    unedited.check()
    if model.arguments.input:  # as stored, it would refuse the new shapes
        original = write_model(unedited.graph)
    trials = list(compare(original, result, unedited.graph, model.file.path))
    verdicts = []
    for trial in trials:
        sizes = ", ".join(f"{name}={size}" for name, size in trial.sizes.items()) or "its only size"
        if trial.difference:
            raise GraphError(
                f"the result differs at {sizes}, so it was not written: {trial.difference}"
            )
        verdicts.append((sizes, "the original does not run" if trial.refusal else "same outputs"))
    if all(trial.refusal for trial in trials):
        raise FormatError(
            "--check found no inputs on which the original runs, so nothing was written; "
            f"give sizes with --dim, or leave --check out. The first error: {trials[0].refusal}"
        )
    return verdicts


def _print_counts(original: ModelProto, result: ModelProto) -> None:
    from loco.dialects.onnx.simplifier.census import node_count, op_counts

    before, after = op_counts(original), op_counts(result)
    names = sorted(before | after, key=lambda name: (after[name] - before[name], name))
    rows = [(name, before[name], after[name]) for name in names]
    rows.append(("all but Constant", node_count(original), node_count(result)))
    cells = [(name, f"{old:>7,}", f"{new:>7,}") for name, old, new in rows]
    print_table("nodes", [("", f"{'before':>7}", f"{'after':>7}"), *cells])
