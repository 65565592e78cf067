"""Programs that torch exports, against the modules that they come from."""

import copy

import numpy as np
import pytest
from random_models import session

from loco.dialects.onnx import write_model
from loco.dialects.torch import read_program
from loco.interpreter import run

torch = pytest.importorskip("torch")


def writes_through_views(self, x):
    y = x + 1
    first, rest = y.split([1, 2], dim=1)
    flat = y.view(-1)
    rest.t()[0] *= 3
    first.add_(flat.sum())
    y[1:, 2] = 7
    z = y.contiguous().to(torch.float32)
    z.unsqueeze_(0).relu_()
    return y * 1, flat * 1, rest * 1


def writes_to_a_copy(self, x):
    y = x * 2
    narrow, other = y.to(torch.float16), y.t().contiguous()
    narrow += x
    other.gt_(0)
    torch.atan2(x, x + 1, out=y)
    return y, narrow, other


def updates_a_buffer(self, x):
    self.total += x.sum(0)
    with torch.no_grad():
        scaled = self.total * 2
    return (x + scaled,)


def computes_sizes(self, x):
    rows = x.shape[0]
    ramp = torch.arange(torch.sym_max(rows // 2, 1), dtype=x.dtype)
    return x[: rows % 3 + 1] / rows, ramp * (rows / 4), x.new_zeros((x > 0).sum().item())


def sees_memory(self, x):
    y = x * 2
    windows = y.as_strided((x.shape[0] - 1, 2), (3, 2), 1)
    windows[0].zero_()
    return y * 1, windows * 1, x[: x.shape[0] // x.shape[0]].squeeze(0)


def masks_an_infinity(self, x):
    return (torch.where(x > 0, x.relu().log().long(), 0),)


def trains_a_norm(self, x):
    return (torch.nn.functional.batch_norm(x, self.total, torch.ones(3), training=True),)


def branches(self, x):
    return (torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: -y, (x,)),)


@pytest.mark.parametrize("is_decomposed", [False, True])
@pytest.mark.parametrize(
    "forward",
    [
        writes_through_views,
        writes_to_a_copy,
        updates_a_buffer,
        computes_sizes,
        branches,
        sees_memory,
        masks_an_infinity,
        trains_a_norm,
    ],
)
def test_the_outputs_are_the_modules(forward, is_decomposed):
    module = type("Net", (torch.nn.Module,), {"forward": forward})()
    module.register_buffer("total", torch.ones(3))
    shapes = [{0: torch.export.Dim.DYNAMIC}]
    program = torch.export.export(copy.deepcopy(module), (torch.ones(5, 3),), dynamic_shapes=shapes)
    program = program.run_decompositions() if is_decomposed else program
    graph = read_program(program, inputs={"x": ["rows", 3]})
    x = np.linspace(-2, 3, 21, dtype=np.float32).reshape(7, 3)
    expected = [
        *module(torch.from_numpy(x)),
        *[module.total] * (forward in (updates_a_buffer, trains_a_norm)),
    ]
    for results in (run(graph, [x]), session(write_model(graph)).run(None, {"x": x})):
        for found, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(found, wanted.numpy(), rtol=1e-3, atol=1e-6, strict=True)
