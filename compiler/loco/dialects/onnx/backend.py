"""ONNX's backend interface, over lowering and the interpreter."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper
from onnx.backend import base

from loco import Graph, LocoError
from loco.dialects.onnx.reader import read_model
from loco.dialects.onnx.tensors import read_tensor
from loco.interpreter import run
from loco.passes import lower


class Program(base.BackendRep):
    """A lowered model. A node that needs an input's elements is expanded when it runs."""

    def __init__(self, model: ModelProto) -> None:
        self.graph: Graph = read_model(model)
        lower(self.graph)
        names = {pull.name for pull in self.graph.inputs}
        stored = [tensor for tensor in model.graph.initializer if tensor.name in names]
        self._defaults = {tensor.name: read_tensor(tensor, None) for tensor in stored}

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """The outputs, for arrays by name, or in the order of the inputs without a default."""
        if not isinstance(inputs, Mapping):
            names = [pull.name for pull in self.graph.inputs if pull.name not in self._defaults]
            arrays = [inputs] if isinstance(inputs, np.ndarray) else inputs
            if len(arrays) != len(names):
                raise LocoError(f"the model takes {len(names)} inputs, not {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        results = run(self.graph, {**self._defaults, **inputs})
        names = [push.name for push in self.graph.outputs]
        outputs: tuple[Any, ...] = base.namedtupledict("Outputs", list(map(str, names)))(*results)
        return outputs


class Backend(base.Backend):
    """Runs models on the CPU."""

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **options: Any) -> Program:
        if not cls.supports_device(device):
            raise LocoError(f"loco runs on the CPU, not on {device}")
        return Program(model)

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        infos = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset = helper.make_opsetid(
            "", options.get("opset_version", onnx.defs.onnx_opset_version())
        )
        model = helper.make_model(
            helper.make_graph([node], "node", infos, outputs), opset_imports=[opset]
        )
        return cls.prepare(model, device).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


prepare, run_model, run_node = Backend.prepare, Backend.run_model, Backend.run_node
supports_device = Backend.supports_device
