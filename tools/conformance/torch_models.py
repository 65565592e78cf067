"""Export models from torchvision, timm and transformers, and hold loco to their outputs.

Usage: python -m tools.conformance.torch_models [NAME...]

Each is exported with dynamic dims, saved, read back, and run at other sizes than the traced ones,
in the interpreter and as ONNX in onnxruntime. Weights are random, except for those of MiniLM,
which are downloaded.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import torchvision
import transformers

import loco
from loco.dialects.onnx import write_model
from loco.interpreter import run

TORCHVISION = "squeezenet1_1 shufflenet_v2_x0_5 mnasnet0_5 regnet_y_400mf mobilenet_v2 densenet121"
TIMM = (
    "convnext_atto levit_128s mobilevit_xxs poolformer_s12 ghostnet_050 pvt_v2_b0 edgenext_xx_small"
)
TRANSFORMERS = "roberta distilbert albert electra qwen2 gemma gpt_neox opt phi"
PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 100}
SMALL |= {"intermediate_size": 64, "num_key_value_heads": 2, "use_cache": False}
TOLERANCE = 1e-3


class Encoder(torch.nn.Module):
    def __init__(self, model) -> None:
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(input_ids=x).last_hidden_state


def built(name: str):
    """The module, the dims of its input, and inputs to trace it with and to run it on."""
    if name in TORCHVISION.split() or name in TIMM.split():
        make = timm.create_model if name in TIMM.split() else torchvision.models.get_model
        images = [torch.randn(batch, 3, 224, 224) for batch in (2, 3)]
        return calibrated(make(name), images[0]), ["batch", 3, 224, 224], images
    if name == PRETRAINED:
        model = transformers.AutoModel.from_pretrained(name)
    else:
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **SMALL))
    tokens = [torch.randint(3, 100, shape) for shape in ((2, 7), (3, 12))]
    return Encoder(model).eval(), ["batch", "seq"], tokens


def calibrated(module, images):
    """With the default statistics, the activations of a random network die out."""
    for layer in module.modules():
        if hasattr(layer, "running_mean"):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(images)
    return module.eval()


def errors(name: str, path: Path) -> list[float]:
    """The greatest error of each runtime, relative to the greatest output."""
    torch.manual_seed(0)
    module, dims, (example, x) = built(name)
    dynamic = {a: torch.export.Dim.DYNAMIC for a, dim in enumerate(dims) if isinstance(dim, str)}
    program = torch.export.export(module, (example,), dynamic_shapes=[dynamic])
    torch.export.save(program, path)
    [input_name] = program.graph_signature.user_inputs
    graph = loco.formats.load(path, inputs={input_name: dims})
    with torch.no_grad():
        expected = module(x).numpy()
    session = onnxruntime.InferenceSession(write_model(graph).SerializeToString())
    results = session.run(None, {input_name: x.numpy()})[0], run(graph, [x.numpy()])[0]
    return [float(np.abs(y - expected).max() / np.abs(expected).max()) for y in results]


def main(names: list[str]) -> int:
    warnings.simplefilter("ignore")
    names = names or [*f"{TORCHVISION} {TIMM} {TRANSFORMERS}".split(), PRETRAINED]
    right = 0
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            try:
                found = errors(name, Path(folder, "model.pt2"))
            except Exception as error:
                print(f"{name}: {type(error).__name__}: {str(error)[:400]}", flush=True)
                continue
            right += all(error < TOLERANCE for error in found)
            print(f"{name}: onnxruntime {found[0]:.1e}, interpreter {found[1]:.1e}", flush=True)
    print(f"{right} of {len(names)} give torch's outputs")
    return int(right < len(names))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
