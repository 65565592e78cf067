import ast
import importlib
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import loco
from dialects.tflite.models import Input, Model, floats, infer, ones, options, run, types
from loco.dialects import tflite
from loco.dialects.tflite import (
    Quantization,
    TFLiteShapeInferenceRule,
    quantization_of,
    read_model,
    tensor_info,
)
from loco.dialects.tflite.dtypes import CODE_BY_DTYPE, DTYPE_BY_CODE
from loco.passes import FoldConstants, MergeDuplicates
from loco.rewrite import Phase
from loco.text import from_text, to_text


def small():
    model = Model()
    x = model.input(floats("n", 8, "w", 3), name="serving_default_x:0")
    conv = options("Conv2D", strideH=2, strideW=1)
    model.returns(model.op("CONV_2D", x, ones(2, 1, 1, 3), None, options=conv))
    model.sign("serving_default", model, "x")
    return model


def two_signatures():
    model = Model()
    other = model.subgraph("other")
    for subgraph, repeats in ((model, 2), (other, 3)):
        x = subgraph.input(floats("n"), name="x")
        subgraph.returns(subgraph.op("TILE", x, [repeats], out=subgraph.tensor(name="y")))
        model.sign(f"times{repeats}", subgraph, "items")
    return model


def test_a_path_and_its_content_read_alike(tmp_path):
    path = tmp_path / "é model.bin"
    path.write_bytes(small().content())
    for source in (path, str(path), path.read_bytes(), bytearray(path.read_bytes())):
        assert str(read_model(source).inputs[0].type) == "float32[x_dim0, 8, x_dim2, 3]"


@pytest.mark.parametrize("name", ["x", "serving_default_x:0"])
def test_an_input_is_overridden_by_either_name(name):
    graph = infer(small(), inputs={name: ["batch", "2*batch", None, 3]})
    assert types(graph)["t0_2"] == "float32[batch, batch, x_dim2, 2]"


def test_an_unknown_input_or_signature_lists_the_real_ones():
    with pytest.raises(loco.FormatError, match="no input 'y'; it has 'serving_default_x:0'"):
        read_model(small().content(), inputs={"y": [1]})
    with pytest.raises(loco.FormatError, match="no signature 'x'; it has 'times2', 'times3'"):
        read_model(two_signatures().content(), signature="x")


def test_signatures_lie_side_by_side_unless_one_is_chosen():
    both = types(infer(two_signatures(), inputs=None))
    assert (both["y"], both["other/y"]) == ("float32[2*x_dim0]", "float32[3*other_x_dim0]")
    one = infer(two_signatures(), signature="times3", inputs={"items": [5]})
    assert [(push.name, str(loco.type_of(push))) for push in one.outputs] == [("y", "float32[15]")]


def test_an_input_is_unranked_only_in_a_file_that_marks_ranks():
    model = Model()
    model.returns(model.input(floats()), model.input(floats()))
    assert [pull.shape for pull in read_model(model.content()).inputs] == [(), ()]
    model.table.tensors[0].hasRank = True
    assert [pull.shape for pull in read_model(model.content()).inputs] == [(), None]


def test_empty_repeated_and_undecodable_names_become_distinct():
    model = Model()
    x = model.input(floats(2), name="a")
    for name in ["a", "", None, "a#2", "tensor2", b"\xff", "a"]:
        x = model.op("ABS", x, out=model.tensor(name=name))
    model.returns(x, x)
    graph = infer(model)
    names = [node.name for node in graph if not isinstance(node, loco.Push)]
    assert names == ["a", "a#4", "tensor2#2", "tensor3", "a#2", "tensor2", "\\xff", "a#3"]
    assert [push.name for push in graph.outputs] == ["a#3"]


def test_a_tensor_that_is_written_twice_is_two_values():
    model = Model()
    x = model.input(floats(2), name="x")
    model.returns(model.op("TILE", x, [2], out=x))
    found = types(infer(model))
    assert (found["x"], found["x#2"]) == ("float32[2]", "float32[4]")


def test_quantisation_is_kept_through_copies():
    model = Model()
    channels = schema.QuantizationParametersT([-1.0], [2.0], [0.5, 0.25], [1, 2], 0, None, 1)
    x = model.input(Input((3, 2), "int8"), quantization=channels)
    parts = [model.tensor("int8", scale=scale) for scale in (2.0, None)]
    model.returns(*model.op("SPLIT", 1, x, out=parts, options=options("Split", numSplits=2)))
    graph = pickle.loads(pickle.dumps(read_model(model.content()).clone()))
    info = tensor_info(graph.inputs[0])
    assert (info.subgraph, info.index) == (0, 0)
    assert quantization_of(graph.inputs[0]) == Quantization((0.5, 0.25), (1, 2), 1, (-1.0,), (2.0,))
    found = [quantization_of(push.value) for push in graph.outputs]
    assert found == [Quantization((2.0,), (0,)), None]


def test_passes_and_the_text_form_keep_quantisation():
    model = Model()
    x = model.input(Input((2,), "int8"), scale=1.0)
    rescaled = [model.op("QUANTIZE", x, out=model.tensor("int8", scale=s)) for s in (2.0, 4.0)]
    weights = model.constant(ones(2, dtype="int8"), scale=8.0)
    model.returns(
        *rescaled, model.op("RESHAPE", weights, [1, 2], out=model.tensor("int8", scale=8.0))
    )
    graph = infer(model)
    Phase([FoldConstants(), MergeDuplicates()]).run(graph)
    graph = from_text(to_text(graph, whole=True))
    values = [*graph.inputs, *[push.value for push in graph.outputs]]
    assert [quantization_of(value).scale for value in values] == [(1.0,), (2.0,), (4.0,), (8.0,)]


def test_blockwise_quantisation_is_kept():
    model = Model()
    blockwise = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales=1, zeroPoints=-1, blockSize=32),
    )
    model.returns(model.input(Input((2, 64), "int4"), quantization=blockwise))
    blocks = quantization_of(read_model(model.content()).inputs[0]).blocks
    assert (blocks.size, blocks.scales, blocks.zero_points) == (32, 1, -1)


def test_every_dtype_of_the_schema_maps_both_ways():
    for name, code in vars(schema.TensorType).items():
        if name.isupper():
            assert DTYPE_BY_CODE[code].name == name.lower()
            assert CODE_BY_DTYPE[DTYPE_BY_CODE[code]] == code


def constant_of(model):
    return read_model(model.content()).outputs[0].value.tensor.array


@pytest.mark.parametrize(
    "data", [np.array([[b"a", b""], [b"\xff", b"long"]]), ones(0, 3), np.array([1.5], "float16")]
)
def test_constants_are_decoded(data):
    model = Model()
    model.returns(data)
    assert constant_of(model).tolist() == data.tolist()


def test_packed_constants_are_decoded_as_litert_does():
    model = Model()
    packed = model.constant(np.array([0x7F, 0x08, 0x92], "uint8"), scale=1.0)
    packed.type, packed.shape = schema.TensorType.INT4, [5]
    real = model.op("DEQUANTIZE", packed)
    model.returns(packed, real)
    assert constant_of(model).tolist() == run(model, {}).get_tensor(1).tolist()


def test_data_may_follow_the_flatbuffer():
    model = Model()
    model.returns([0, 0])
    model.root.buffers[1] = schema.BufferT(offset=1000, size=8)
    content = model.content().ljust(1000, b"\0") + np.array([4, 5], "<i4").tobytes()
    assert read_model(content).outputs[0].value.tensor.array.tolist() == [4, 5]
    with pytest.raises(loco.FormatError, match="truncated"):
        read_model(content[:-1])


@pytest.mark.parametrize("content", [b"", b"TFL3", b"\x08\x07\x12\x07pytorch", b"version https://"])
def test_a_foreign_file_is_named_as_such(tmp_path, content):
    (tmp_path / "m.tflite").write_bytes(content)
    with pytest.raises(loco.FormatError, match=r"m\.tflite: not a TFLite or Circle model"):
        read_model(tmp_path / "m.tflite")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(loco.FormatError, match=r"cannot read .*gone\.tflite"):
        read_model(tmp_path / "gone.tflite")


@pytest.mark.parametrize("name", ["ABS", "WithALongName"])
def test_a_file_cut_anywhere_is_refused(name):
    model = Model()
    model.returns(model.op(name, floats(2)))
    content = model.content()
    for length in range(8, len(content.rstrip(b"\0"))):
        with pytest.raises(loco.FormatError, match="truncated"):
            read_model(content[:length])


def test_damage_raises_only_errors_that_describe_it():
    content, rng, refused = small().content(), random.Random(0), 0
    for _ in range(400):
        damaged = bytearray(content)
        damaged[rng.randrange(len(content))] = rng.choice([0, 1, 2, 3, 7, 127, 255])
        try:
            loco.apply(TFLiteShapeInferenceRule()).to(read_model(damaged))
        except (loco.FormatError, loco.ShapeError, loco.LimitError):
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            {"inputs": [0]},
            r"operator 0 \(CONV_2D\) of subgraph 0: its input 1 \(filter\) is missing",
        ),
        ({"inputs": [0, 1, 1, 1]}, "4 inputs, but takes at most 3"),
        ({"inputs": [0, 9]}, "refers to tensor 9 of 3"),
        ({"inputs": [2, 1]}, "reads 't0_2' before that is computed"),
        ({"outputs": [2, 2]}, "2 outputs, where 1 are needed"),
        ({"opcodeIndex": 5}, "refers to operator code 5 of 1"),
        ({"builtinOptions": options("Conv2D", padding=7)}, "padding cannot be 7"),
    ],
)
def test_a_malformed_operator_is_described(change, reason):
    model = small()
    vars(model.table.operators[0]).update(change)
    with pytest.raises(loco.FormatError, match=reason):
        read_model(model.content())


def test_a_constant_with_too_little_data_is_refused():
    model = small()
    model.table.tensors[1].shape = [3, 1, 1, 3]
    with pytest.raises(loco.FormatError, match="'t0_1' has 24 of its 36 bytes"):
        read_model(model.content())


@pytest.mark.parametrize("shape", [[-1], [0, 2**30, 2**30, 2**30]])
def test_a_constant_with_an_impossible_shape_is_refused(shape):
    model = small()
    model.table.tensors[1].shape = shape
    with pytest.raises(loco.FormatError, match="'t0_1' has the shape"):
        read_model(model.content())


def calling(depth, calls, last=None):
    model = Model()
    for level, subgraph in enumerate([model, *[model.subgraph() for _ in range(depth)]]):
        callee = level + 1 if level < depth else last
        for _ in range(calls if callee is not None else 0):
            subgraph.op("CALL_ONCE", out=[], options=options("CallOnce", initSubgraphIndex=callee))
    return model.content()


def test_subgraphs_cannot_recurse_or_explode():
    with pytest.raises(loco.FormatError, match="subgraph 1 calls itself"):
        read_model(calling(2, 1, last=1))
    with pytest.raises(loco.FormatError, match="refers to subgraph 9 of 3"):
        read_model(calling(2, 1, last=9))
    with pytest.raises(loco.LimitError, match="nest 32 deep"):
        read_model(calling(40, 1))
    with pytest.raises(loco.LimitError, match="shared subgraphs"):
        read_model(calling(25, 3))


def test_the_manual_lists_every_builtin_that_has_no_rule():
    manual = (Path(__file__).parents[4] / "docs" / "tflite.md").read_text(encoding="utf-8")
    classes = {name.upper() for name in tflite.TFLITE.ops} - {"CUSTOM"}
    classes.add("STABLEHLOCASE")  # it is read as other nodes
    names = [name for name in vars(schema.BuiltinOperator) if name.isupper()]
    missing = [name for name in names if name.replace("_", "") not in classes]
    assert f"{len(names) - len(missing)} of TFLite's" in manual
    unlisted = [name for name in missing if f"`{name}`" not in manual and "STABLEHLO_" not in name]
    assert unlisted == ["CUSTOM", "PLACEHOLDER_FOR_GREATER_OP_CODES"]


def test_the_missing_extra_is_named():
    program = (
        "import sys; sys.modules['circle_schema'] = None\n"
        "from loco.dialects.tflite import read_model; read_model(b'0000TFL3')"
    )
    root = Path(loco.__file__).parent.parent
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, cwd=root).stderr
    assert b"pip install 'loco-ir[tflite]'" in error.splitlines()[-1]


def test_the_dialect_uses_only_public_names():
    layers = ["shapes", "kernels", "symbolic", "types", "inference", "ir"]
    layers += ["ir.interfaces", "dialects.canonical", "dialects.canonical.builder"]
    public = {"loco", *[f"loco.{layer}" for layer in layers]}
    used = set()
    for path in Path(tflite.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0
                used |= {(node.module, alias.name) for alias in node.names}
            elif isinstance(node, ast.Import):
                assert all(a.name == "loco" for a in node.names if a.name.startswith("loco"))
            elif isinstance(node, ast.Attribute):
                owner = ast.unparse(node.value)
                assert not node.attr.startswith("_") or owner == "self" or node.attr[1] == "_"
                if owner in (*public, "shapes", "kernels"):
                    used.add((owner if owner in public else f"loco.{owner}", node.attr))
    assert ("loco.shapes", "broadcast") in used
    for module, name in used:
        if module.startswith("loco") and not module.startswith(tflite.__name__):
            assert module in public
            names = vars(importlib.import_module(module))
            assert name in names.get("__all__", names), f"{module}.{name}"
