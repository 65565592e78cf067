"""Reading and inferring `.pt2` archives against `torch.export.load`, and converting them."""

import contextlib
import io

import torch
from tools.benchmarks.harness import row, seconds, summary
from tools.benchmarks.models import exported

import loco
from loco.dialects.onnx import write_model


def infer(path):
    loco.apply(*loco.provided_rules()).to(loco.formats.load(path))


def convert(path):
    write_model(loco.formats.load(path)).SerializeToString()


def convert_in_torch(path):
    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(torch.export.load(path)).model_proto.SerializeToString()


def run(folders):
    paths = exported(folders, ".pt2")
    for ours, theirs in ((infer, torch.export.load), (convert, convert_in_torch)):
        ours(paths[0]), theirs(paths[0])  # which loads their modules
        ratios = []
        for path in paths:
            peer = {}
            with contextlib.suppress(torch.onnx.OnnxExporterError):
                peer["torch"] = 1e3 * seconds(theirs, lambda p=path: [p], repeats=1)
            mine = 1e3 * seconds(ours, lambda p=path: [p])
            ratios.append(row(f"{ours.__name__} {path.stem}", "ms", mine, **peer))
        summary(ratios, ours.__name__)
