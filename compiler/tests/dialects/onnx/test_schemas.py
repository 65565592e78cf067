"""The node classes against the schemas of the installed onnx and onnxruntime."""

import attrs
import onnx
import pytest
from onnxruntime.capi._pybind_state import get_all_operator_schema

import loco
from loco.dialects.onnx import ONNX
from loco.dialects.onnx.attributes import binding_for
from loco.dialects.onnx.dtypes import from_onnx, to_onnx
from loco.dialects.onnx.microsoft import MICROSOFT
from loco.inference.rule import rule_for


def is_in_scope(schema):
    superseded = not schema.domain and onnx.defs.has(schema.name, 7)
    return (
        not superseded or schema.since_version >= onnx.defs.get_schema(schema.name, 7).since_version
    )


STANDARD = list(filter(is_in_scope, onnx.defs.get_all_schemas_with_history()))
CONTRIBUTED = [
    s for s in get_all_operator_schema() if s.domain == MICROSOFT.name and s.name in MICROSOFT.ops
]


def gaps(schema):
    dialect = loco.Dialect.by_name.get(schema.domain) if schema.domain else ONNX
    cls = dialect and dialect.ops.get(schema.name)
    if cls is None:
        return ["no class"]
    if issubclass(cls, loco.Literal):
        return []
    binding, found = binding_for(cls), []
    found += [
        name for name in schema.attributes if name not in {*binding.fields, *binding.passes_through}
    ]
    if rule_for(cls, loco.provided_rules()) is None and not cls.schema.has_expansion:
        found.append("no rule")
    is_variadic = any(formal.option.name == "Variadic" for formal in schema.inputs)
    if not binding.is_variadic and (is_variadic or len(schema.inputs) > binding.fixed):
        found.append("too few inputs")
    found += [
        f"{field.name} must be optional"
        for field, formal in zip(cls.schema.operand_fields, schema.inputs, strict=False)
        if formal.option.name == "Optional" and field.role == "operand"
    ]
    found += [
        f"{name} must have a default"
        for name, field in binding.fields.items()
        if field.default is attrs.NOTHING
        and not getattr(schema.attributes.get(name), "required", False)
    ]
    if binding.has_one_output and schema.max_output > 1:
        found.append("too few outputs")
    return found


@pytest.mark.parametrize("schemas", [STANDARD, CONTRIBUTED], ids=["onnx", "onnxruntime"])
def test_no_op_attribute_or_input_is_ignored_by_accident(schemas):
    assert len(schemas) > 40
    assert {(s.name, s.since_version): found for s in schemas if (found := gaps(s))} == {}


def test_defaults_are_the_schemas():
    wrong = {}
    for schema in STANDARD:
        cls = (loco.Dialect.by_name[schema.domain] if schema.domain else ONNX).ops[schema.name]
        for name, field in binding_for(cls).fields.items():
            stated = getattr(schema.attributes.get(name), "default_value", None)
            if stated is not None and stated.type and field.default is not None:
                value = onnx.helper.get_attribute_value(stated)
                if field.default != (
                    value.decode() if isinstance(value, bytes) else pytest.approx(value)
                ):
                    wrong[schema.name, name] = value
    assert wrong == {}


def test_every_dtype_maps_both_ways():
    for code in onnx.TensorProto.DataType.values()[1:]:
        assert to_onnx(from_onnx(code)) == code
        assert from_onnx(code).numpy == onnx.helper.tensor_dtype_to_np_dtype(code)
