"""Compares two models in onnxruntime."""

import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper

from loco import Array, FormatError, Graph, TensorType, bfloat16, float16
from loco.dialects.onnx.external import folder_of, locate
from loco.dialects.onnx.model_files import data_files, relocated
from loco.dialects.onnx.ops.base import ONNX
from loco.dialects.onnx.simplifier.runtime import Runtime, RuntimeFailure
from loco.dialects.onnx.simplifier.sampling import Sampler, Sizes
from loco.dialects.onnx.simplifier.statistics import all_nodes
from loco.inference import types_of

_TOLERANCE = 1e-4
_STEPS = {float16: 2**-10, bfloat16: 2**-7}
_HALF_ROUNDINGS = 16  # by which results may drift apart where a model computes in 16 bits


class Trial(NamedTuple):
    """One run of both models.

    Attributes:
        refusal: Why the first did not run, if it did not. Then nothing was compared.
        difference: How the second differs, if it does.
    """

    sizes: Sizes
    refusal: str | None = None
    difference: str | None = None


def compare(
    first: ModelProto,
    second: ModelProto,
    graph: Graph,
    place: Path,
    *,
    second_place: Path | None = None,
    data: Mapping[str, Array] | None = None,
    tolerance: float | None = None,
) -> Iterator[Trial]:
    """Run both models at several sizes, with their random ops seeded alike.

    Args:
        graph: The first model's, inferred. It says which sizes are valid.
        place: The first model's folder or path, for external data.
        second_place: The same for the second, if it is elsewhere.
        data: Arrays for some of the inputs. The others are made up.
        tolerance: By what share of an output's largest element its floats may differ. By default
            it follows the narrowest float that the first model computes with.

    Raises:
        FormatError: If onnxruntime cannot load the first model, or the data does not fit it.
    """
    sampler = Sampler(graph, {tensor.name for tensor in first.graph.initializer}, data or {})
    tolerance = _default_tolerance(graph) if tolerance is None else tolerance
    with closing(Runtime()) as runtime:
        models = {"first": (first, place), "second": (second, second_place or place)}
        comparison = _Comparison(models, sampler, runtime, tolerance)
        has_run = False
        for wanted, *stand_ins in sampler.sizes():
            trial = comparison.run(wanted)
            others = map(comparison.run, stand_ins if trial.refusal else ())
            trial = next((other for other in others if not other.refusal), trial)
            has_run |= not trial.refusal
            yield trial
        # The model has a least size that its conditions do not show.
        larger = map(comparison.run, () if has_run else sampler.larger_sizes())
        yield from itertools.islice((trial for trial in larger if not trial.refusal), 1)


def _default_tolerance(graph: Graph) -> float:
    dtypes = {x.dtype for x in types_of(graph).values() if isinstance(x, TensorType)}
    steps = [step for dtype, step in _STEPS.items() if dtype in dtypes]
    return max(_TOLERANCE, _HALF_ROUNDINGS * max(steps, default=0))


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


class _Comparison(NamedTuple):
    models: Mapping[str, tuple[ModelProto, Path]]
    sampler: Sampler
    runtime: Runtime
    tolerance: float

    def run(self, sizes: Sizes) -> Trial:
        feeds = self.sampler.inputs(sizes)
        try:
            self._load("first")
        except RuntimeFailure as error:
            raise FormatError(f"onnxruntime cannot load the original: {error}") from None
        try:
            expected = self._outputs("first", feeds)
        except RuntimeFailure as error:
            if any(map(_is_random, all_nodes(self.models["first"][0]))):
                self.runtime.loaded.clear()  # their generators are out of step
            return Trial(sizes, refusal=str(error))
        try:
            self._load("second")
            found = self._outputs("second", feeds)
        except RuntimeFailure as error:
            return Trial(sizes, difference=f"it fails: {error}")
        faults = self._faults(expected, found)
        if faults and (own := self._rounding(feeds)):
            faults += f" (the model magnifies rounding: with onnxruntime's optimisations on, {own})"
        return Trial(sizes, difference=faults or None)

    def _faults(self, expected: Mapping[str, Any], found: Mapping[str, Any]) -> str:
        faults = [f"{name!r} is no output of it" for name in expected if name not in found]
        for name in filter(found.__contains__, expected):
            if fault := _difference(expected[name], found[name], self.tolerance):
                faults.append(f"{name!r} {fault}")
        return "; ".join(faults)

    def _rounding(self, feeds: dict[str, Array]) -> str:
        """How the first model differs from itself, once the runtime fuses its ops."""
        runs = []
        try:
            for optimise in (False, True):
                self.runtime.loaded.clear()  # so that random ops start anew
                self._load("first", optimise=optimise)
                runs.append(self._outputs("first", feeds))
        except RuntimeFailure:
            return ""
        finally:
            self.runtime.loaded.clear()
        return self._faults(*runs)

    def _load(self, name: str, *, optimise: bool = False) -> None:
        if name not in self.runtime.loaded:
            model, place = self.models[name]
            folder, moved = _real_places(model, place)
            with relocated(model, moved):
                self.runtime.load(name, _seeded(model), folder, optimise=optimise)

    def _outputs(self, name: str, feeds: dict[str, Array]) -> dict[str, Any]:
        names = [info.name for info in self.models[name][0].graph.output]
        return dict(zip(names, self.runtime.run(name, feeds), strict=True))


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


def _difference(expected: Any, found: Any, tolerance: float) -> str | None:
    """How an output differs: a tensor, a sequence, a map or an absent optional."""
    if expected is None or found is None:
        return None if expected is found else "is absent in only one of them"
    if isinstance(expected, dict):
        if expected.keys() != found.keys():
            return "has other keys"
        old, new = (np.array([m[key] for key in expected]) for m in (expected, found))
        return _difference(old, new, tolerance)
    if isinstance(expected, list):
        if len(expected) != len(found):
            return f"has {len(found)} elements, not {len(expected)}"
        return next(
            filter(None, map(_difference, expected, found, itertools.repeat(tolerance))), None
        )
    if (expected.dtype, expected.shape) != (found.dtype, found.shape):
        return f"is {found.dtype}{list(found.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind != "f":
        return None if np.array_equal(expected, found) else "has other elements"
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    close = np.isclose(found, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    return None if close.all() else f"differs by up to {np.abs(found - expected)[~close].max():.3g}"
