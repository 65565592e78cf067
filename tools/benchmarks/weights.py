"""`infer_shapes` on published models with their weights, against onnx's C++."""

import functools

import onnx
from tools.benchmarks.harness import row, seconds
from tools.benchmarks.models import published

from loco.dialects.onnx import infer_shapes


def run(_):
    peer = functools.partial(onnx.shape_inference.infer_shapes, data_prop=True)
    for name, path in published().items():
        ours, theirs = (seconds(f, lambda p=path: [onnx.load(p)]) for f in (infer_shapes, peer))
        row(name, "ms", 1e3 * ours, onnx=1e3 * theirs)
