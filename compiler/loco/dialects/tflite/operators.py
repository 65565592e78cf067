"""Makes a node of an operator, guided by the fields of its class."""

import typing
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from loco import DType, FormatError, Graph, Node, Value
from loco.dialects.tflite.dtypes import DTYPE_BY_CODE
from loco.dialects.tflite.flatbuffer import Operator, custom_options, plain_name
from loco.dialects.tflite.ops import TFLITE, BasicLSTM, TFLiteDetectionPostProcess
from loco.dialects.tflite.tensors import StoredTensor
from loco.ir import Field

_CLASSES = {plain_name(name): cls for name, cls in TFLITE.ops.items()}
_OPTION_NAMES = {"composite_name": "name"}  # every node has a field called `name` already
_BASIC_KERNEL = 1
_DETECTION = "TFLite_Detection_PostProcess"

_FROM_RESULTS: dict[str, Callable[[Sequence[StoredTensor]], Any]] = {
    "dtype": lambda results: results[0].dtype,
    "index_dtype": lambda results: results[-1].dtype,
    "stored_bits": lambda results: results[-1].type,
    "stored": lambda results: results[0].type,
}
"""The fields that runtimes take from an operator's output tensors, whatever its options say."""

_DTYPE_OPTIONS = {"ARG_MAX": "outputtype", "ARG_MIN": "outputtype", "SHAPE": "outtype"}
"""The exceptions: operators whose kernels overwrite the stored dtype with an option's."""


def class_for(operator: Operator) -> type[Node] | None:
    """The operator's class, or None if it has no rule."""
    if operator.op_type == "LSTM" and operator.options.get("kerneltype") == _BASIC_KERNEL:
        return BasicLSTM
    if operator.op_type == "FULLY_CONNECTED" and len(operator.outputs) == 2:
        return None  # with shuffled weights, its kernel's workspace is an output too
    if operator.is_custom:
        return TFLiteDetectionPostProcess if operator.op_type == _DETECTION else None
    return _CLASSES.get(plain_name(operator.op_type))


def is_case(operator: Operator) -> bool:
    """Whether it is the one builtin operator that has any number of subgraphs."""
    return operator.op_type == "STABLEHLO_CASE" and not operator.is_custom


def subgraphs_of(operator: Operator) -> dict[str, int]:
    """The index of the subgraph for each of the node's regions."""
    if is_case(operator):
        indices = operator.options.get("branchsubgraphindices", ())
        return {f"branch{number}": int(index) for number, index in enumerate(indices)}
    cls = class_for(operator)
    names = () if cls is None else cls.schema.region_names
    return {name: operator.options.get(plain_name(name) + "index", 0) for name in names}


def make_node(
    cls: type[Node],
    operator: Operator,
    operands: Sequence[Value | None],
    results: Sequence[StoredTensor],
    regions: dict[str, Graph],
) -> Node:
    """The node for an operator. Raises `FormatError` if the operator does not fit its class."""
    fields: dict[str, Any] = _operand_fields(cls, operands) | regions
    options = custom_options(operator) if operator.is_custom else operator.options
    for field, option, convert in _ATTRIBUTES[cls]:
        if field.name in _FROM_RESULTS and results:
            fields[field.name] = _FROM_RESULTS[field.name](results)
        elif option in options:
            try:
                fields[field.name] = convert(options[option])
            except (ValueError, TypeError):
                raise FormatError(f"{field.name} cannot be {options[option]}") from None
        if field.default is attrs.NOTHING and fields.get(field.name) is None:
            raise FormatError(f"it has no {field.name}")
    if not operator.is_custom and (code := options.get(_DTYPE_OPTIONS.get(operator.op_type, ""))):
        fields["dtype"] = DTYPE_BY_CODE.get(code, fields.get("dtype"))
    return cls(**fields)


def _operand_fields(cls: type[Node], operands: Sequence[Value | None]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for position, field in enumerate(cls.schema.operand_fields):
        if field.role == "variadic":  # it is always the last
            rest = tuple(operands[position:])
            if None in rest and typing.get_args(field.annotation) == (Value,):
                raise FormatError(f"one of its {field.name} is missing")
            return fields | {field.name: rest}
        fields[field.name] = operands[position] if position < len(operands) else None
        if fields[field.name] is None and field.role == "operand":
            raise FormatError(f"its input {position} ({field.name}) is missing")
    if any(operands[len(fields) :]):
        raise FormatError(f"it has {len(operands)} inputs, but takes at most {len(fields)}")
    return fields


def _attributes(cls: type[Node]) -> list[tuple[Field, str, Callable[[Any], Any]]]:
    """Each attribute, the option that fills it, and the function that converts that."""
    return [
        (field, plain_name(_OPTION_NAMES.get(field.name, field.name)), _converter(field.annotation))
        for field in cls.schema.fields
        if field.role == "attribute"
    ]


def _converter(annotation: Any) -> Callable[[Any], Any]:
    if annotation is str:
        return lambda raw: raw.decode(errors="backslashreplace")
    if typing.get_origin(annotation) is tuple:
        return lambda vector: tuple(vector.tolist())
    if DType in typing.get_args(annotation):  # the code 0, float32, stands for "not set" here
        return lambda code: DTYPE_BY_CODE.get(code) if code else None
    return annotation  # type: ignore[no-any-return]  # bool, int, float, bytes or an enum


_ATTRIBUTES = {cls: _attributes(cls) for cls in _CLASSES.values()}
