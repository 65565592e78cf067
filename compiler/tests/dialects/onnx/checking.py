"""Checks an annotated model against real runs, with Python as the evaluator of formulas."""

import json

import numpy as np
from onnx import helper

import loco
from loco.dialects.onnx import infer_shapes


def dims_by_name(graph):
    """The annotated dims of each tensor, or None for an unknown rank."""
    return {
        info.name: [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]
        if info.type.tensor_type.HasField("shape")
        else None
        for info in (*graph.input, *graph.value_info, *graph.output)
    }


def conditions_of(model):
    entries = {entry.key: entry.value for entry in model.metadata_props}
    return json.loads(entries.get("loco.conditions", "[]"))


def value_of(formula, sizes):
    """The formula's value, or None if it needs a symbol that has none yet."""
    try:
        return eval(str(formula), {"min": min, "max": max, "__builtins__": {}}, sizes)
    except NameError:
        return None


def contradictions(annotated, sizes, outputs):
    """Whatever the annotations and conditions claim that this run disproves."""
    conditions = [
        (c["kind"], c["expr"], value_of(c["expr"], sizes)) for c in conditions_of(annotated)
    ]
    broken = [(kind, text) for kind, text, holds in conditions if holds is False]
    found = [f"requires {text}" for kind, text in broken if kind == "requires"]
    if broken:
        return found
    claims, sizes = dims_by_name(annotated.graph), dict(sizes)
    dtypes = {info.name: info.type.tensor_type.elem_type for info in annotated.graph.output}
    pairs = []
    for name, array in outputs.items():
        if dtypes[name] not in (0, helper.np_dtype_to_tensor_dtype(np.asarray(array).dtype)):
            found.append(f"the dtype of {name}")
        if claims[name] is not None and len(claims[name]) != np.ndim(array):
            found.append(f"the rank of {name}")
        elif claims[name] is not None:
            pairs += [(name, *pair) for pair in zip(claims[name], np.shape(array), strict=True)]
    for _, dim, size in pairs:
        if str(dim).isidentifier():
            sizes.setdefault(dim, size)
    wrong = [
        (name, dim, size) for name, dim, size in pairs if value_of(dim, sizes) not in (None, size)
    ]
    return found + [f"{name} has {size}, not {dim}" for name, dim, size in wrong]


def faults(model, runs):
    """Every way in which inference, with and without assumptions or with sizes pinned, is wrong."""
    found = []
    for assume in (True, False):
        try:
            annotated = infer_shapes(model, assume=assume)
        except loco.ShapeError as error:
            found += [f"{sizes}: {error}" for sizes, _ in runs if all(sizes.values())]
            continue
        for sizes, outputs in runs:
            found += [
                f"{sizes}, {assume=}: {fault}"
                for fault in contradictions(annotated, sizes, outputs)
            ]
    for sizes, outputs in runs[-2:]:
        try:
            pinned = infer_shapes(
                model, declare=[f"{name} == {size}" for name, size in sizes.items()]
            )
        except loco.ShapeError as error:
            found.append(f"pinned to {sizes}: {error}")
        else:
            found += [
                f"pinned to {sizes}: {fault}" for fault in contradictions(pinned, sizes, outputs)
            ]
    return found
