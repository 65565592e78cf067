"""Compares a model with its simplified form in onnxruntime."""

import itertools
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper

from loco import FormatError, Graph
from loco.dialects.onnx.external import folder_of, locate
from loco.dialects.onnx.model_files import data_files, relocated
from loco.dialects.onnx.ops.base import ONNX
from loco.dialects.onnx.simplifier.census import all_nodes
from loco.dialects.onnx.simplifier.runtime import Runtime, RuntimeFailure
from loco.dialects.onnx.simplifier.sampling import Sizes, larger_sizes, sample_input, sample_sizes


class Trial(NamedTuple):
    """One run of both models.

    Attributes:
        refusal: Why the original did not run, if it did not. Then nothing was compared.
        difference: How the simplified model differs, if it does.
    """

    sizes: Sizes
    refusal: str | None = None
    difference: str | None = None


def compare(
    original: ModelProto, simplified: ModelProto, graph: Graph, place: Path
) -> Iterator[Trial]:
    """Run both models on made-up inputs at several sizes, with their random ops seeded alike.

    Args:
        graph: The original's, inferred. It says which sizes are valid.
        place: The original's folder or path, for the external data of both.

    Raises:
        FormatError: If onnxruntime cannot load the original.
    """
    folder, moved = _real_places(original, place)
    with (
        closing(Runtime(folder)) as runtime,
        relocated(original, moved),
        relocated(simplified, moved),
    ):
        comparison = _Comparison(original, simplified, graph, runtime)
        has_run = False
        for first, *stand_ins in sample_sizes(graph):
            trial = comparison.run(first)
            others = map(comparison.run, stand_ins if trial.refusal else ())
            trial = next((other for other in others if not other.refusal), trial)
            has_run |= not trial.refusal
            yield trial
        # The model has a least size that its conditions do not show.
        larger = map(comparison.run, () if has_run else larger_sizes(graph))
        yield from itertools.islice((trial for trial in larger if not trial.refusal), 1)


def _real_places(model: ModelProto, place: Path) -> tuple[Path, dict[str, str]]:
    """A folder that really holds the model's data, and each file's location in it.

    onnxruntime follows no link out of the folder of a model that it is given in memory.
    """
    real = {name: locate(place, name) for name in data_files(model, place)}
    files = {name: file for name, file in real.items() if file is not None}
    if len(files) < len(real):
        raise FormatError("the model's external data lies outside its folder")
    if not files:
        return folder_of(place), {}
    folder = Path(os.path.commonpath([file.parent for file in files.values()]))
    return folder, {name: file.relative_to(folder).as_posix() for name, file in files.items()}


class _Comparison:
    def __init__(
        self, original: ModelProto, simplified: ModelProto, graph: Graph, runtime: Runtime
    ) -> None:
        self._original, self._simplified, self._runtime = original, simplified, runtime
        defaults = {tensor.name for tensor in original.graph.initializer}
        self._pulls = [pull for pull in graph.inputs if pull.name not in defaults]
        self._random = np.random.default_rng(0)

    def run(self, sizes: Sizes) -> Trial:
        feeds = {pull.name or "": sample_input(pull, sizes, self._random) for pull in self._pulls}
        runtime = self._runtime
        try:
            if "original" not in runtime.loaded:
                runtime.load("original", _seeded(self._original))
        except RuntimeFailure as error:
            raise FormatError(f"onnxruntime cannot load the original: {error}") from None
        try:
            expected = runtime.run("original", feeds)
        except RuntimeFailure as error:
            if any(map(_is_random, all_nodes(self._original))):
                runtime.loaded.clear()  # their generators are out of step
            return Trial(sizes, refusal=str(error))
        try:
            if "simplified" not in runtime.loaded:
                runtime.load("simplified", _seeded(self._simplified))
            found = runtime.run("simplified", feeds)
        except RuntimeFailure as error:
            return Trial(sizes, difference=f"it fails: {error}")
        pairs = zip(self._original.graph.output, expected, found, strict=True)
        faults = [f"{info.name!r} {fault}" for info, a, b in pairs if (fault := _difference(a, b))]
        return Trial(sizes, difference="; ".join(faults) or None)


def _seeded(model: ModelProto) -> ModelProto:
    if not any(map(_is_random, all_nodes(model))):
        return model
    copy = ModelProto()
    copy.CopyFrom(model)
    for node in filter(_is_random, all_nodes(copy)):
        if all(attribute.name != "seed" for attribute in node.attribute):
            node.attribute.append(
                helper.make_attribute("seed", 1 if node.op_type == "Dropout" else 1.0)
            )
    return copy


def _is_random(node: NodeProto) -> bool:
    cls = ONNX.ops.get(node.op_type) if node.domain in ("", "ai.onnx") else None
    is_inert = node.op_type == "Dropout" and len(node.input) < 3
    return cls is not None and cls.is_random and not is_inert


def _difference(expected: Any, found: Any) -> str | None:
    """How an output differs: a tensor, a sequence, a map or an absent optional."""
    if expected is None or found is None:
        return None if expected is found else "is absent in only one of them"
    if isinstance(expected, dict):
        if expected.keys() != found.keys():
            return "has other keys"
        return _difference(*[np.array([m[key] for key in expected]) for m in (expected, found)])
    if isinstance(expected, list):
        if len(expected) != len(found):
            return f"has {len(found)} elements, not {len(expected)}"
        return next(filter(None, map(_difference, expected, found)), None)
    if (expected.dtype, expected.shape) != (found.dtype, found.shape):
        return f"is {found.dtype}{list(found.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind != "f":
        return None if np.array_equal(expected, found) else "has other elements"
    # A folded function may be rounded otherwise, and later nodes magnify that.
    tolerance = max(1e-4, 4 * float(np.finfo(expected.dtype).eps))
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    close = np.isclose(found, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    return None if close.all() else f"differs by up to {np.abs(found - expected)[~close].max():.3g}"
