"""Trace how each dim of a tensor came about, or where it became unknown."""

import argparse

import loco
from loco.cli import models
from loco.cli.options import add_model_arguments
from loco.cli.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("tensor", metavar="TENSOR", help="the name of a tensor, or of its node")


def run(arguments: argparse.Namespace) -> int:
    model = models.read(arguments)
    value = model.find(arguments.tensor)
    model.check()
    print(*map(printable, str(loco.explain(value)).split("\n")), sep="\n")
    model.infer()
    return 0
