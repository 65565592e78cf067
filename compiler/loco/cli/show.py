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
    model = models.read(arguments)
    if arguments.output:
        model.check_output(arguments.output, FORMAT)
    return show(model, arguments.output)


def show(model: models.Model, output: Path | None) -> int:
    """Print or save a model's graph with its types, and then raise its errors."""
    from loco import text

    model.check()  # an inconsistent graph is still shown, since that is what a bug report needs
    if output:
        text.save(model.graph, output)
    else:
        print(text.to_text(model.graph).rstrip("\n"))
    model.infer()
    return 0
