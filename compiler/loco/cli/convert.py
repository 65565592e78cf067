"""Take a model through the canonical dialect, to ONNX or to loco's text form."""

import argparse
from pathlib import Path

from loco import FormatError
from loco.cli import models
from loco.cli.options import add_model_arguments
from loco.cli.progress import Progress
from loco.formats import format_for
from loco.formats.onnx import Onnx
from loco.formats.text import Text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, assumptions=False)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="an ONNX or .loco file")
    add("--opset", type=int, metavar="N", help="the ONNX opset, from 18 on (default: 23)")


def run(arguments: argparse.Namespace) -> int:
    output, written = arguments.output, format_for(arguments.output)
    if not isinstance(written, Onnx | Text):
        raise FormatError(f"-o writes ONNX or .loco, not {output.suffix}")
    if isinstance(written, Text) and arguments.opset is not None:
        raise FormatError("--opset applies only where ONNX is written")
    with Progress("converting"):
        model = models.read(arguments)
        model.check_output(output, written)
        model.infer()
        if isinstance(written, Text):
            from loco import text
            from loco.passes.lowering import lower_fully

            lower_fully(model.graph)
            model.check()
            text.save(model.graph, output)
        else:
            from loco.dialects.onnx import save_model
            from loco.dialects.onnx.exporter import export

            save_model(export(model.graph, arguments.opset), output, model.file.path)
    return 0
