"""Infers dtypes, shapes and small values with pluggable rules. It knows no concrete dialect."""

from loco.inference.branches import flag_of, infer_if
from loco.inference.context import Context
from loco.inference.contract import Constraint
from loco.inference.loops import LoopResult, Trip, infer_loop, infer_while
from loco.inference.queries import (
    Application,
    apply,
    conditions,
    dtype_get,
    dtype_known,
    shape_errors,
    shape_get,
    shape_known,
    type_of,
)
from loco.inference.rule import Results, ShapeInferenceRule

__all__ = [
    "Application",
    "Constraint",
    "Context",
    "LoopResult",
    "Results",
    "ShapeInferenceRule",
    "Trip",
    "apply",
    "conditions",
    "dtype_get",
    "dtype_known",
    "flag_of",
    "infer_if",
    "infer_loop",
    "infer_while",
    "shape_errors",
    "shape_get",
    "shape_known",
    "type_of",
]
