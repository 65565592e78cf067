"""Print the graph with its types, in loco's text form."""

import argparse
from pathlib import Path

from loco.cli import models
from loco.cli.options import add_model_arguments
from loco.formats.text import FORMAT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT", help="write a .loco file, with constants whole"
    )


def run(arguments: argparse.Namespace) -> int:
    from loco import text

    model = models.read(arguments)
    if arguments.output:
        model.check_output(arguments.output, FORMAT)
    model.check()  # an inconsistent graph is still shown, since that is what a bug report needs
    if arguments.output:
        text.save(model.graph, arguments.output)
    else:
        print(text.to_text(model.graph).rstrip("\n"))
    model.infer()
    return 0
