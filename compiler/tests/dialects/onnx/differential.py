"""Holds inference, and the models that loco writes, to runs of random models in onnxruntime."""

import multiprocessing
import random
import re
import traceback

import numpy as np
import onnx
from checking import conditions_of, contradictions, dims_by_name, meets, value_of
from random_models import as_exported, feeds, random_model, session, valid_runs
from strictness import strict

import loco
from loco.dialects.onnx import infer_shapes, read_model, simplify, write_model
from loco.dialects.onnx.annotations import annotate

# ONNX's inference gives these ops other sizes than onnxruntime does; docs/onnx.md says when.
_DISPUTED = re.compile(r"op_type:(MaxPool|AveragePool|ConvTranspose|Slice)\).*differ in dimension")
PATIENCE = 120  # seconds for one model


class Trial:
    """One random model, and what onnxruntime makes of it. loco has no part in that."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.model, sizes = random_model(self.random)
        used = {d.dim_param for i in self.model.graph.input for d in i.type.tensor_type.shape.dim}
        sizes = [{name: size for name, size in each.items() if name in used} for each in sizes]
        [(_, example)] = valid_runs(self.model, sizes[:1])
        self.runs = list(valid_runs(strict(self.model), sizes))
        self.exported = as_exported(self.model, example, self.random)
        # A stale annotation, or a fault of the optimiser, can lead onnxruntime itself astray.
        truths = {str(each): outputs for each, outputs in self.runs}
        self.runs_by_level = {
            optimise: [
                (each, outputs)
                for each, outputs in valid_runs(self.exported, sizes, optimise=optimise)
                if str(each) in truths and not _difference(outputs, truths[str(each)])
            ]
            for optimise in (False, True)[: 2 - _is_misjudged(self.model, self.runs)]
        }

    def faults(self):
        """Every way in which loco is wrong about it, with and without declared sizes."""
        if write_model(read_model(self.exported)) != self.exported:
            yield "reading and writing changes it"
        if not self.runs:
            return
        sizes, _ = self.random.choice(self.runs)
        pinned = [f"{name} == {size}" for name, size in sizes.items()]
        ranges = [f"{size // 2} <= {name} <= {size + 2}" for name, size in sizes.items()]
        mixed = self.random.sample(pinned + ranges, len(sizes))
        for declared in ([], self.random.choice([pinned, mixed])):
            for fault in (*self._formula_faults(declared), *self._written_faults(declared)):
                yield f"{declared}: {fault}"

    def _formula_faults(self, declared):
        runs = _within(self.runs, declared)
        for assume in (True, self.random.choice(["bounds", False])):
            model = onnx.ModelProto.FromString(self.model.SerializeToString())
            graph = read_model(model)
            for condition in declared:
                graph.declare(condition)
            if errors := loco.apply(*loco.provided_rules(), assume=assume).check(graph):
                # A model that takes only empty inputs is refused on purpose.
                yield from [f"{sizes}: {errors[0]}" for sizes, _ in runs if all(sizes.values())]
                continue
            annotate(graph)
            for sizes, outputs in runs:
                yield from [
                    f"{sizes}, {assume=}: {x}" for x in contradictions(model, sizes, outputs)
                ]

    def _written_faults(self, declared):
        for write in (infer_shapes, simplify):
            try:
                result = write(self.exported, declare=declared)
            except loco.ShapeError:
                continue  # `_formula_faults` judges refusals
            for fault in (*self._checker_faults(result), *self._run_faults(result, declared)):
                yield f"{write.__name__}: {fault}"

    def _checker_faults(self, result):
        for is_full in (False, True):
            error = _checker_error(result, is_full)
            if error and not _checker_error(self.exported, is_full) and not _DISPUTED.search(error):
                yield f"the checker refuses it: {error}"

    def _run_faults(self, result, declared):
        for optimise, runs in self.runs_by_level.items():
            runtime = None
            for sizes, expected in _within(runs, declared):
                if not meets(conditions_of(result), "assumes", sizes):
                    continue
                try:
                    runtime = runtime or session(result, optimise=optimise)
                    arrays = runtime.run(None, feeds(self.model, sizes))
                except Exception as error:
                    yield f"{sizes}, {optimise=}: {error}"
                    break
                if difference := _difference(dict(zip(expected, arrays, strict=True)), expected):
                    yield f"{sizes}, {optimise=}: {difference}"


def _is_misjudged(model, runs):
    """Whether ONNX infers a wrong size, so that what an optimised run does is a matter of luck."""
    claims = dims_by_name(onnx.shape_inference.infer_shapes(model).graph)
    return any(
        isinstance(dim, int) and dim not in (0, size)
        for _, outputs in runs
        for name, array in outputs.items()
        for dim, size in zip(claims[name] or (), array.shape, strict=False)
    )


def _within(runs, declared):
    return [run for run in runs if all(value_of(condition, run[0]) for condition in declared)]


def _difference(found, expected):
    for name, array in found.items():
        wanted = expected[name]
        if array is None:
            return f"{name} is missing"
        if (array.dtype, array.shape) != (wanted.dtype, wanted.shape):
            return f"{name} is {array.dtype}{array.shape}, not {wanted.dtype}{wanted.shape}"
        if not np.allclose(array, wanted, rtol=1e-4, atol=1e-4, equal_nan=True):
            return f"{name} has other elements"
    return None


def _checker_error(model, is_full):
    try:
        onnx.checker.check_model(model, full_check=is_full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return str(error)
    return None


def _work(seeds, show, sender):
    for seed in seeds:
        sender.send((seed, "building", None))
        trial = Trial(seed)
        sender.send((seed, "checking", None))
        try:
            fault = next(trial.faults(), None)
        except Exception:
            fault = traceback.format_exc(-4)
        if fault and show:
            fault += "\n" + onnx.printer.to_text(trial.exported)
        sender.send((seed, "failed" if fault else "passed", fault))


def outcomes(seeds, show):
    """A verdict for each seed, from a process that onnxruntime is free to crash."""
    while seeds:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(
            target=_work, args=(seeds, show, sender)
        )
        child.start()
        sender.close()
        seed, stage = seeds[0], "building"
        try:
            while receiver.poll(PATIENCE):
                seed, stage, fault = receiver.recv()
                if stage in ("passed", "failed"):
                    yield seed, stage, fault
        except EOFError:
            pass
        child.kill()
        child.join()
        if stage == "building":
            yield seed, "crashed onnxruntime without loco", None
        elif stage == "checking":
            yield seed, "failed", "it crashed or hung"
        seeds = seeds[seeds.index(seed) + 1 :]
