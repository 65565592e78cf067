"""A compiler for an imaginary NPU: python npu.py MODEL FOLDER. See docs/tutorial.md."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import loco
from loco import Builder, Dim, Symbol, Value, Var, passes, text
from loco.dialects import canonical as c
from loco.profiling import Profile
from loco.rewrite import PatternPass, Phase
from loco.symbolic import substitute

NPU = loco.Dialect("npu")


@loco.op(NPU)
class Dense(loco.Op):
    x: Value
    weights: Value
    bias: Value | None = None
    relu: bool = False

    def expand(self, b: Builder) -> Var:
        y = b[self.x] @ b[self.weights]
        y = y if self.bias is None else y + b[self.bias]
        return b.relu(y) if self.relu else y


@loco.op(NPU)
class Conv(loco.Op):
    x: Value
    weights: Value
    bias: Value | None
    stride: int | tuple[int, ...]
    pad: tuple[tuple[int, int], ...]
    relu: bool = False

    def expand(self, b: Builder) -> Var:
        x, weights, bias = b[self.x], b[self.weights], b[self.bias]
        y = b.conv(x, weights, bias, stride=self.stride, padding=self.pad)
        return b.relu(y) if self.relu else y


@passes.matches(lambda b, x, weights, bias: b.maybe(b.relu(x @ weights + bias).named("relu")))
def dense(b: Builder, x: Var, weights: Var, bias: Var | None, relu: c.ReLU | None) -> Var | None:
    if not isinstance(weights.value, loco.Literal) or (bias is not None and bias.ndim != 1):
        return None
    return b.call(Dense, x, weights, bias, relu=relu is not None)


@passes.matches(
    lambda b, x, weights, bias: b.maybe(
        b.relu(b.like(c.Conv, x, weights, bias, groups=1).named("conv")).named("relu")
    )
)
def convolution(
    b: Builder, x: Var, weights: Var, bias: Var | None, conv: c.Conv, relu: c.ReLU | None
) -> Var | None:
    if x.ndim != 4 or conv.is_same or np.max(conv.dilation) > 1:
        return None
    pad = ((0, 0), (0, 0)) if isinstance(conv.pad, str) else conv.pad
    return b.call(Conv, x, weights, bias, conv.stride, pad, relu=relu is not None)


TARGET = passes.Target([Dense, Conv, c.EltwiseAdd, c.EltwiseMul, c.ReLU], dtypes=[loco.float32])


def optimise(graph: loco.Graph) -> None:
    """Lower any format, fuse for the NPU, and move what it cannot take into functions."""
    passes.lower(graph)
    Phase([*passes.standard_passes(), passes.RaiseComposites(), passes.FoldIntoWeights()]).run(
        graph
    )
    PatternPass("Fuse", [dense, convolution]).run(graph)
    passes.outline(graph, passes.partition(graph, lambda node: not TARGET(node)), name="host")


def emit(graph: loco.Graph, folder: Path) -> Iterator[str]:
    """The body of `run(*inputs)`. The weights and the host's functions go into `folder`."""
    plan = Profile(graph).plan(alignment=64)
    names = {value: f"v{i}" for i, value in enumerate(v for n in graph for v in n.results)}
    dims: dict[Symbol, Dim] = {}  # the model's own names never become code

    def placed(value: Value, source: str) -> str:
        buffer = plan.buffers.get(value)
        offset = buffer and substitute(buffer.offset, dims)
        return f"{names[value]} = " + (f"place(arena, {offset}, {source})" if buffer else source)

    for index, pull in enumerate(graph.inputs):
        for axis, dim in enumerate(pull.shape or ()):
            if isinstance(dim, Symbol) and dim not in dims:
                dims[dim] = Symbol(f"dim{len(dims)}")
                yield f"{dims[dim]} = inputs[{index}].shape[{axis}]"
    if unbound := plan.near.keys() - {dim.name for dim in dims}:
        raise loco.LocoError(f"the NPU needs sizes that the inputs give, and not {min(unbound)}")
    for symbol, formula in plan.definitions.items():
        yield f"{symbol} = {substitute(formula, dims)}"
    yield f"arena = np.empty({substitute(plan.arena_bytes, dims)}, np.uint8)"
    yield from (placed(pull, f"inputs[{index}]") for index, pull in enumerate(graph.inputs))
    for constant in (node for node in graph if isinstance(node, loco.Literal)):
        np.save(folder / names[constant], constant.tensor.array)
        yield f"{names[constant]} = weight({names[constant]!r})"
    for node in plan.order:
        arguments = [names[value] for value in node.operands]
        if isinstance(node, c.Call):
            text.save(node.function.body, folder / f"{node.function.name}.loco")
            yield f"results = host({node.function.name!r}, [{', '.join(arguments)}])"
            yield from (placed(value, f"results[{value.index}]") for value in node.results)
        else:
            arguments += [f"{k}={getattr(node, k)!r}" for k in node.schema.attribute_names]
            yield placed(node.results[0], f"{type(node).__name__}({', '.join(arguments)})")
    yield f"return [{', '.join(f'{names[push.value]}.copy()' for push in graph.outputs)}]"


def compile_model(model: Path, folder: Path) -> None:
    """Write `folder/model.py`, whose `run` takes the inputs in order and returns the outputs."""
    graph = loco.formats.load(model)
    optimise(graph)
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("npu_runtime.py"), folder)
    lines = ["from npu_runtime import *\n\n\ndef run(*inputs):", *emit(graph, folder)]
    (folder / "model.py").write_text("\n    ".join(lines) + "\n")


if __name__ == "__main__":
    compile_model(*map(Path, sys.argv[1:3])) if len(sys.argv) == 3 else sys.exit(__doc__)
