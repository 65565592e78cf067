"""Run two ONNX models on the same inputs, at several sizes, and say whether they agree."""

from __future__ import annotations

import argparse
import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from loco import Array, FormatError
from loco.cli import models
from loco.cli.options import add_model_arguments
from loco.cli.progress import Progress
from loco.cli.terminal import print_table

if TYPE_CHECKING:
    from onnx import ModelProto

    from loco.dialects.onnx.simplifier.checking import Trial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, assumptions=False)
    parser.add_argument("other", type=Path, metavar="OTHER", help="the model to hold against it")
    add_comparison_arguments(parser)


def add_comparison_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        action="append",
        default=[],
        metavar="FILE",
        help="your own inputs: an .npz file of arrays by name, or NAME=FILE.npy",
    )
    parser.add_argument(
        "--tolerance",
        type=_share,
        metavar="SHARE",
        help="by what share of an output's largest element its floats may differ",
    )


def _share(text: str) -> float:
    try:
        share = float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0 or 1e-3")
    return share


def run(arguments: argparse.Namespace) -> int:
    with Progress("reading") as progress:
        first = models.read(argparse.Namespace(**vars(arguments) | {"assume": True}))
        second = models.read(
            argparse.Namespace(**vars(arguments) | {"model": arguments.other, "dim": []})
        )
        progress.stage = "comparing"
        found = trials(first, _as_given(second), second.file.path)
    if all(trial.refusal for trial in found):
        raise FormatError(
            f"found no inputs on which {arguments.model} runs; give --dim or --data. "
            f"The first error: {found[0].refusal}"
        )
    print_table("compared in onnxruntime", list(map(verdict, found)))
    return int(any(trial.difference for trial in found))


def trials(first: models.Model, second: ModelProto, place: Path | None = None) -> list[Trial]:
    """Compare a model that has not been edited with another, as its arguments say."""
    from loco.dialects.onnx.simplifier.checking import compare

    proto, given = _as_given(first), first.arguments
    first.check()
    data, tolerance = _read_data(given.data), given.tolerance
    return list(
        compare(
            proto,
            second,
            first.graph,
            first.file.path,
            second_place=place,
            data=data,
            tolerance=tolerance,
        )
    )


def verdict(trial: Trial) -> tuple[str, str]:
    """The sizes of a trial and its outcome, in words."""
    sizes = ", ".join(f"{name}={size}" for name, size in trial.sizes.items()) or "its only size"
    return (
        sizes,
        "the original does not run" if trial.refusal else trial.difference or "same outputs",
    )


def _as_given(model: models.Model) -> ModelProto:
    """As stored, a model would refuse the shapes that `--input` gives it."""
    if model.proto is None:
        raise FormatError(f"only ONNX models can be compared, and {model.file.path} is not one")
    from loco.dialects.onnx.writer import write_model

    return write_model(model.graph) if model.arguments.input else model.proto


def _read_data(options: Sequence[str]) -> dict[str, Array]:
    import numpy as np

    data: dict[str, Array] = {}
    for option in options:
        name, _, path = ("", "", option) if Path(option).exists() else option.partition("=")
        try:
            stored = np.load(Path(path or option).expanduser(), allow_pickle=False)
            if isinstance(stored, np.ndarray) != bool(name):
                raise FormatError(f"--data {option!r}: give NAME=FILE.npy, or just FILE.npz")
            data.update({name: stored} if name else stored)
        except (ValueError, EOFError, zipfile.BadZipFile):
            raise FormatError(f"--data {option!r}: the file holds no arrays of numbers") from None
    return data
