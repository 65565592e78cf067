"""Shrink an ONNX model, keeping its outputs the same in every valid run."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from loco import FormatError, Graph, GraphError, ShapeError, conditions
from loco.cli import compare, models
from loco.cli.options import add_model_arguments, parse_bytes
from loco.cli.progress import Progress
from loco.cli.report import condition_rows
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
    compare.add_comparison_arguments(parser)
    add("--skip", action="append", default=[], metavar="PASS", help="leave a pass out")
    add(
        "--max-growth",
        metavar="BYTES",
        help="by how much folding may enlarge the constants, such as 0 or 10MB",
    )
    add("--drop-stack-traces", action="store_true", help="remove the exporter's stack traces")


def run(arguments: argparse.Namespace) -> int:
    output, place = arguments.output, arguments.model
    if not arguments.check and (arguments.data or arguments.tolerance is not None):
        raise FormatError("--data and --tolerance apply only with --check")
    with Progress("reading") as progress:
        model = models.read(arguments)
        original = model.proto
        if original is None:
            raise FormatError(f"only ONNX models can be simplified, and {place} is not one")
        from loco.dialects.onnx.model_files import data_files, save_model

        model.check_output(output, model.format)
        result = _simplified(model, progress)
        unedited = model.reread(assume=True)  # this finds more of what the sizes must meet
        progress.stage = "checking"
        verdicts = _checked(unedited, result) if arguments.check else []
        required = _requirements(unedited)
        progress.stage = "writing"
        absent = [path for path in data_files(result, place).values() if not path.exists()]
        save_model(result, output, place)
    _print_counts(original, result)
    print_table("conditions", required)
    print_table("checked in onnxruntime", verdicts)
    if absent:
        more = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
        warning = f"the result still refers to missing weights: {absent[0]}{more}"
        print("loco: warning:", printable(warning), file=sys.stderr)
    return 0


def _simplified(model: models.Model, progress: Progress) -> ModelProto:
    from loco.dialects.onnx.simplifier import simplify_graph
    from loco.dialects.onnx.simplifier.passes import Options
    from loco.rewrite import Listener, Pass

    class Stages(Listener):
        def pass_began(self, step: Pass, graph: Graph) -> None:
            progress.stage = f"{step.name} on {len(graph):,} nodes"

    given = model.arguments
    skip = frozenset(name.strip() for names in given.skip for name in names.split(","))
    growth = None if given.max_growth is None else parse_bytes(given.max_growth, "--max-growth")
    options = Options(skip - {""}, growth, not given.drop_stack_traces)
    try:
        return simplify_graph(model.graph, Stages(), options)
    except ShapeError:
        model.reread().infer()  # every error, in terms of the unedited model
        raise


def _checked(unedited: models.Model, result: ModelProto) -> list[tuple[str, str]]:
    trials = compare.trials(unedited, result)
    for trial in filter(lambda trial: trial.difference, trials):
        sizes, _ = compare.verdict(trial)
        raise GraphError(
            f"the result differs at {sizes}, so it was not written: {trial.difference}"
        )
    if all(trial.refusal for trial in trials):
        raise FormatError(
            "--check found no inputs on which the original runs, so nothing was written; give "
            f"--dim or --data, or leave --check out. The first error: {trials[0].refusal}"
        )
    return list(map(compare.verdict, trials))


def _requirements(unedited: models.Model) -> list[tuple[str, str, str]]:
    """The result may rely on these without checking them."""
    if unedited.check():  # an assumption fails, which the simplifier never makes
        return []
    return condition_rows([each for each in conditions(unedited.graph) if each.kind == "requires"])


def _print_counts(original: ModelProto, result: ModelProto) -> None:
    from loco.dialects.onnx.simplifier.statistics import node_count, op_counts

    before, after = op_counts(original), op_counts(result)
    names = sorted(before | after, key=lambda name: (after[name] - before[name], name))
    rows = [(name, before[name], after[name]) for name in names]
    rows.append(("all but Constant", node_count(original), node_count(result)))
    cells = [(name, f"{old:>7,}", f"{new:>7,}") for name, old, new in rows]
    print_table("nodes", [("", f"{'before':>7}", f"{'after':>7}"), *cells])
