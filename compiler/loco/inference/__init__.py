"""Infers dtypes, shapes and small values with pluggable rules. It knows no concrete dialect."""

from loco.inference.analysis import Analysis
from loco.inference.branches import flag_of, infer_if
from loco.inference.context import Context
from loco.inference.contract import Constraint, input_symbols, input_type
from loco.inference.explanation import Explanation, explain
from loco.inference.loops import LoopResult, Trip, infer_loop, infer_while
from loco.inference.origins import Origin, Place
from loco.inference.queries import (
    Application,
    apply,
    conditions,
    dtype_get,
    dtype_known,
    error_reasons,
    is_reached,
    shape_errors,
    shape_get,
    shape_known,
    type_of,
    types_of,
)
from loco.inference.rule import Results, ShapeInferenceRule, provided_rules, rule_for

__all__ = [
    "Analysis",
    "Application",
    "Constraint",
    "Context",
    "Explanation",
    "LoopResult",
    "Origin",
    "Place",
    "Results",
    "ShapeInferenceRule",
    "Trip",
    "apply",
    "conditions",
    "dtype_get",
    "dtype_known",
    "error_reasons",
    "explain",
    "flag_of",
    "infer_if",
    "infer_loop",
    "infer_while",
    "input_symbols",
    "input_type",
    "is_reached",
    "provided_rules",
    "rule_for",
    "shape_errors",
    "shape_get",
    "shape_known",
    "type_of",
    "types_of",
]
