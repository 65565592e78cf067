"""Small `.pt2` archives, written without torch."""

import io
import json
import zipfile

import numpy as np

CODES = {"float32": 7, "int64": 5, "bool": 12}


def size(dim):
    """A number, a symbol such as "s0", or SymPy's text for a formula."""
    if isinstance(dim, int):
        return {"as_int": dim}
    text = dim if "(" in dim else f"Symbol('{dim}', positive=True, integer=True)"
    return {"as_expr": {"expr_str": text, "hint": {"as_int": 4}}}


def meta(dims, dtype="float32", strides=None):
    examples = [dim if isinstance(dim, int) else 4 for dim in dims]
    strides = strides or [int(np.prod(examples[axis + 1 :])) for axis in range(len(dims))]
    return {
        "dtype": CODES[dtype],
        "sizes": list(map(size, dims)),
        "strides": list(map(size, strides)),
        "storage_offset": size(0),
        "device": {"type": "cpu"},
        "layout": 7,
    }


def argument(x):
    """A string names a tensor, and a dict is taken as it is."""
    if isinstance(x, str):
        return {"as_tensor": {"name": x}}
    kinds = {bool: "as_bool", int: "as_int", float: "as_float", list: "as_ints"}
    return x if isinstance(x, dict) else {kinds[type(x)]: x}


class Program:
    def __init__(self):
        self.graph = {"inputs": [], "outputs": [], "nodes": [], "tensor_values": {}}
        self.signature = {"input_specs": [], "output_specs": []}
        self.version, self.weights, self.files = 8, {}, {}

    def input(self, name, dims, **options):
        self.graph["inputs"].append(argument(name))
        self.graph["tensor_values"][name] = meta(dims, **options)
        self.signature["input_specs"].append({"user_input": {"arg": argument(name)}})

    def buffer(self, name, array, **options):
        self.graph["tensor_values"][name] = stored = meta(array.shape, **options)
        spec = {"arg": {"name": name}, "buffer_name": f"m.{name}"}
        self.signature["input_specs"].append({"buffer": spec})
        self.weights[f"m.{name}"] = {"path_name": name, "use_pickle": False, "tensor_meta": stored}
        self.files[f"data/weights/{name}"] = array.tobytes("A")

    def call(self, name, dims, target, *, trace="", strides=None, **arguments):
        self.graph["tensor_values"][name] = meta(dims, strides=strides)
        inputs = [
            {"name": "self" if key == "x" else key, "arg": argument(value)}
            for key, value in arguments.items()
        ]
        self.graph["nodes"].append(
            {
                "target": f"torch.ops.{target}",
                "inputs": inputs,
                "outputs": [argument(name)],
                "metadata": {"stack_trace": trace},
            }
        )

    def stream(self, *outputs):
        graph = self.graph | {"outputs": list(map(argument, outputs))}
        signature = self.signature | {"output_specs": [{"user_output": {}} for _ in outputs]}
        version = {"major": self.version, "minor": 0}
        model = {
            "graph_module": {"graph": graph, "signature": signature},
            "schema_version": version,
        }
        files = {
            "archive_format": "pt2",
            "models/model.json": json.dumps(model),
            "data/weights/model_weights_config.json": json.dumps({"config": self.weights}),
            "data/constants/model_constants_config.json": '{"config": {}}',
            **self.files,
        }
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for name, content in files.items():
                archive.writestr(f"model/{name}", content)
        return stream
