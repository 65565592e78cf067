"""Checks an annotated model against real runs, with Python as the evaluator of formulas."""

import json
import re

import numpy as np
from onnx import helper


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


def meets(conditions, kind, sizes):
    """Whether a run surely meets the conditions of one kind.

    The size of a minted symbol is not at hand, but in a test it lies between 0 and 100,000.
    """
    texts = [condition["expr"] for condition in conditions if condition["kind"] == kind]
    minted = set(re.findall(r"unk\d+", " ".join(texts)))
    ends = [sizes | dict.fromkeys(minted, end) for end in (0, 100_000)]
    try:
        return all(value_of(text, end) for text in texts for end in ends)
    except ZeroDivisionError:
        return False


def contradictions(annotated, sizes, outputs):
    """Whatever the annotations and conditions claim that this run disproves."""
    conditions = conditions_of(annotated)
    required = [condition["expr"] for condition in conditions if condition["kind"] == "requires"]
    found = [f"requires {text}" for text in required if value_of(text, sizes) is False]
    if found or not meets(conditions, "assumes", sizes):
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
