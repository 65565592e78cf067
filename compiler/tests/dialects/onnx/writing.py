"""Short ways to write a model in ONNX's text syntax, and to run it."""

import itertools

import numpy as np
import onnx
from checking import contradictions, dims_by_name
from onnx import helper
from random_models import session

import loco
from loco.dialects.onnx import infer_shapes, read_model


def model(inputs, body, constants="", *, opset=21, outputs="y", functions=""):
    """A model whose outputs have no declared type."""
    imports = f'"": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1, "local": 1'
    declared = ", ".join(f"float[] {name}" for name in outputs.split())
    text = f"<ir_version: 10, opset_import: [{imports}]> test ({inputs}) => ({declared})"
    parsed = onnx.parser.parse_model(f"{text} <{constants}> {{ {body} }} {functions}")
    for output in parsed.graph.output:
        output.ClearField("type")
    return parsed


def inferred(proto, name="y", **options):
    return dims_by_name(infer_shapes(proto, **options).graph)[name]


def reported(proto, **options):
    """The first output's dims and the conditions, under every assumption, as the command shows."""
    graph = read_model(proto, **options)
    loco.apply(*loco.provided_rules()).to(graph)
    dims = [d if isinstance(d, int) else str(d) for d in loco.shape_get(graph.outputs[0]).dims]
    return dims, [(c.kind, str(c.claim)) for c in loco.conditions(graph)]


def real_runs(proto, sizes=(1, 2, 3, 4, 8, 12), **given):
    """onnxruntime's outputs for each combination of sizes that it accepts."""
    dims = dims_by_name(proto.graph)
    names = sorted({d for info in proto.graph.input for d in dims[info.name] if isinstance(d, str)})
    runtime, generator = session(proto), np.random.default_rng(0)
    for combination in itertools.product(sizes, repeat=len(names)):
        binding, feeds = dict(zip(names, combination, strict=True)), {}
        for info in proto.graph.input:
            dtype = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
            data = generator.integers(0, 2, [binding.get(d, d) for d in dims[info.name]])
            feeds[info.name] = np.array(given.get(info.name, data)).astype(dtype)
        try:
            results = runtime.run(None, feeds)
        except Exception:
            continue
        yield binding, {o.name: r for o, r in zip(proto.graph.output, results, strict=True)}


def agrees_with_runtime(proto, *, exact=True, **options):
    """Check every output against onnxruntime, and that its dims are formulas over the inputs'."""
    annotated, runs = infer_shapes(proto), list(real_runs(proto, **options))
    assert runs, "onnxruntime accepted no size"
    for sizes, outputs in runs:
        assert not contradictions(annotated, sizes, outputs), sizes
    if exact:
        dims = dims_by_name(annotated.graph)
        for output in annotated.graph.output:
            assert output.type.tensor_type.elem_type, output.name
            assert dims[output.name] is not None, output.name
            assert "unk" not in str(dims[output.name]), output.name
    return annotated
