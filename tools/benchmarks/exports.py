"""Exports small models of many kinds with dynamic dims, as ONNX and as `torch.export` archives.

The weights are random. Beside each ONNX file go the shapes that onnxruntime gives at three sizes.
"""

import gzip
import json
import sys
import warnings
from pathlib import Path

import onnx
import onnxruntime
import torch
import transformers
from torch import nn
from torchvision import models


class FirstOutput(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        y = self.inner(x)
        return y if isinstance(y, torch.Tensor) else y[0]


def transformer(kind, depth=2, **options):
    sizes = {"hidden_size": 32, "num_hidden_layers": depth, "num_attention_heads": 4}
    config = transformers.AutoConfig.for_model(kind, intermediate_size=64, **sizes, **options)
    return transformers.AutoModel.from_config(config, attn_implementation="eager")


def image(batch, height, width):
    return torch.rand(batch, 3, height, width)


IMAGES = image, {0: "batch", 2: "height", 3: "width"}, [(2, 64, 96), (1, 97, 70), (3, 128, 65)]
STEPS = {0: "batch", 1: "seq"}, [(2, 7), (1, 12), (3, 5)]
TOKENS = (lambda *shape: torch.randint(5, 90, shape)), *STEPS
FEATURES = (lambda *shape: torch.rand(*shape, 32)), *STEPS
AUDIO = torch.rand, {0: "batch", 1: "samples"}, [(2, 1600), (1, 2345), (3, 999)]
TEXT = {"vocab_size": 100, "use_cache": False, "pad_token_id": 0}
MODELS = {
    "bert": (lambda: transformer("bert", **TEXT), TOKENS),
    "bert_deep": (lambda: transformer("bert", 48, **TEXT), TOKENS),
    "convnext": (
        lambda: transformers.ConvNextModel(
            transformers.ConvNextConfig(hidden_sizes=[8, 16, 24, 32])
        ),
        IMAGES,
    ),
    "deberta": (lambda: transformer("deberta-v2", relative_attention=True, **TEXT), TOKENS),
    "gpt_neox": (lambda: transformer("gpt_neox", **TEXT), TOKENS),
    "gru": (lambda: nn.GRU(32, 16, 4, batch_first=True, bidirectional=True), FEATURES),
    "mobilenet_v2": (lambda: models.mobilenet_v2(width_mult=0.25, num_classes=10), IMAGES),
    "mobilenet_v3": (lambda: models.mobilenet_v3_small(num_classes=10), IMAGES),
    "qwen2": (lambda: transformer("qwen2", num_key_value_heads=2, **TEXT), TOKENS),
    "segformer": (lambda: transformers.SegformerModel(transformers.SegformerConfig()), IMAGES),
    "shufflenet": (lambda: models.shufflenet_v2_x0_5(num_classes=10), IMAGES),
    "wav2vec2": (lambda: transformer("wav2vec2", conv_dim=[16] * 7), AUDIO),
}
BY_DYNAMO = {"gpt_neox", "qwen2"}  # TorchScript cannot export these


def record(path, make, axes, sizes):
    model = onnx.load(path)
    names = [name for node in model.graph.node for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session, runs = onnxruntime.InferenceSession(model.SerializeToString()), []
    for size in sizes:
        arrays = session.run(None, {"x": make(*size).numpy()})
        tensors = {
            name: {"dtype": onnx.helper.np_dtype_to_tensor_dtype(x.dtype), "shape": x.shape}
            for name, x in zip(names, arrays, strict=True)
        }
        runs.append({"bindings": dict(zip(axes.values(), size, strict=True)), "tensors": tensors})
    truth = json.dumps({"source": path.name, "runs": runs})
    path.with_suffix(".truth.json.gz").write_bytes(gzip.compress(truth.encode()))


def main(folder):
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(3)
    folder.mkdir(parents=True, exist_ok=True)
    for name, (build, (make, axes, sizes)) in MODELS.items():
        torch.manual_seed(0)
        model, example, path = FirstOutput(build()).eval(), (make(*sizes[0]),), folder / name
        for norm in filter(lambda x: isinstance(x, nn.BatchNorm2d), model.modules()):
            norm.running_var.uniform_(0.5, 1.5)  # or the exporter would share them
        shapes = [dict.fromkeys(axes, torch.export.Dim.AUTO)]
        program = torch.export.export(model, example, dynamic_shapes=shapes)
        torch.export.save(program, path.with_suffix(".pt2"))
        file = path.with_suffix(".onnx")
        if name in BY_DYNAMO:
            proto = torch.onnx.export(program, input_names=["x"], verbose=False).model_proto
            del proto.graph.value_info[:]
            for axis, dim in axes.items():
                proto.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = dim
            onnx.save(proto, file)
        else:
            options = {"input_names": ["x"], "dynamic_axes": {"x": axes}, "opset_version": 17}
            folds = name != "mobilenet_v2"  # which so keeps its batch norms
            torch.onnx.export(
                model, example, file, dynamo=False, do_constant_folding=folds, **options
            )
        record(file, make, axes, sizes)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
