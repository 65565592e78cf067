"""Draw the graph with Graphviz, with shapes on the edges."""

import argparse
from pathlib import Path

from loco import FormatError
from loco.cli import models
from loco.cli.options import add_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help="write .svg, .png, .pdf or .dot (default: print DOT)",
    )
    add("--around", metavar="TENSOR", help="draw only this tensor's neighbourhood")
    add("--radius", type=int, default=3, metavar="N", help="how far that reaches (default: 3)")


def run(arguments: argparse.Namespace) -> int:
    from loco import text

    if arguments.radius < 0:
        raise FormatError("--radius cannot be negative")
    model = models.read(arguments)
    if arguments.output:
        model.check_output(arguments.output, None)
    around = None if arguments.around is None else model.find(arguments.around)
    model.check()  # an inconsistent graph is still drawn, with the faulty node marked
    picture = text.draw(model.graph, around=around, radius=arguments.radius)
    if arguments.output:
        picture.save(arguments.output)
    else:
        print(picture.source, end="")
    model.infer()
    return 0
