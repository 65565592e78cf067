"""Run named passes on a model, and print the result in loco's text form."""

import argparse
import re
from pathlib import Path

from loco.cli import models
from loco.cli.options import add_model_arguments
from loco.cli.show import show
from loco.formats.text import FORMAT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "--pass",
        dest="passes",
        action="extend",
        nargs="+",
        required=True,
        metavar="NAME",
        help="a registered pass, such as Lower or standard; they run in this order",
    )
    add("--repeat", action="store_true", help="repeat the passes until none changes anything")
    add("--verify", action="store_true", help="check the graph after each pass")
    add("-o", "--output", type=Path, metavar="OUT", help="write a .loco file, with constants whole")


def run(arguments: argparse.Namespace) -> int:
    from loco import text
    from loco.passes import registry
    from loco.rewrite import Phase, Strategy

    model = models.read(arguments)
    names = [name for given in arguments.passes for name in re.split(r"[,\s]+", given) if name]
    steps = list(map(registry.named, names))
    if arguments.output:
        model.check_output(arguments.output, FORMAT)
    model.infer()
    text.to_text(model.graph)  # so that unnamed values are called as `loco print` calls them
    strategy = Strategy.SATURATE if arguments.repeat else Strategy.ONCE
    Phase(steps, strategy, verify=arguments.verify).run(model.graph)
    return show(model, arguments.output)
