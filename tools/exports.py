"""Small torch models of several kinds, exported to ONNX with dynamic dims for the benchmark."""

import multiprocessing


def export_models(folder):
    """Write the models into a folder, and return it. torch stays out of the calling process."""
    process = multiprocessing.get_context("spawn").Process(target=_export, args=(folder,))
    process.start()
    process.join()
    return folder


def _export(folder):
    import warnings

    import torch
    from torch import nn

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.qkv, self.out = nn.LayerNorm(32), nn.Linear(32, 96), nn.Linear(32, 32)

        def forward(self, x):
            batch, steps, _ = x.shape
            q, k, v = self.qkv(self.norm(x)).view(batch, steps, 3, 4, 8).permute(2, 0, 3, 1, 4)
            mixed = (q @ k.transpose(-1, -2)).softmax(-1) @ v
            return x + nn.functional.gelu(self.out(mixed.transpose(1, 2).reshape(batch, steps, 32)))

    class Level(nn.Module):
        def __init__(self, depth):
            super().__init__()
            self.down, self.merge = nn.Conv2d(4, 4, 3, 2, 1), nn.Conv2d(8, 4, 3, padding=1)
            self.inner = Level(depth - 1) if depth else nn.ReLU()

        def forward(self, x):
            low = nn.functional.interpolate(self.inner(self.down(x).relu()), size=x.shape[2:])
            return self.merge(torch.cat([x, low], 1)).relu()

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.GRU(32, 16, 4, batch_first=True, bidirectional=True)

        def forward(self, x):
            return self.layers(x)[0]

    stages = [(nn.Conv2d(4, 4, 3, 1 + (i % 8 == 0), 1), nn.SiLU()) for i in range(40)]
    tokens, image = (torch.ones(2, 7, 32), {1: "seq"}), (torch.ones(2, 4, 64, 64), {2: "h", 3: "w"})
    models = {
        "cnn": (nn.Sequential(*sum(stages, ())), *image),
        "gru": (Recurrent(), *tokens),
        "transformer_small": (nn.Sequential(*[Attention() for _ in range(2)]), *tokens),
        "transformer_large": (nn.Sequential(*[Attention() for _ in range(96)]), *tokens),
        "unet": (Level(4), *image),
    }
    warnings.simplefilter("ignore")
    for name, (model, example, axes) in models.items():
        options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", **axes}}}
        path = folder / f"{name}.onnx"
        torch.onnx.export(model.eval(), (example,), path, opset_version=17, dynamo=False, **options)
