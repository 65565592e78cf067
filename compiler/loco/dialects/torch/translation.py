"""Turns the serialised nodes of one graph of a program into nodes of the dialect."""

import json
from collections.abc import Sequence
from typing import Any

import loco
from loco import FormatError, Graph, GraphError, Location, Node, Pull, Push, Tensor, Value
from loco.dialects.canonical import ConstGen, If, While
from loco.dialects.torch.aliasing import MAY_SHARE, VIEWS, Held, is_contiguous, sharing
from loco.dialects.torch.archive import STRIDED, dtype_of
from loco.dialects.torch.arguments import Computed, Kind
from loco.dialects.torch.base import TorchNode, call, class_for, short_name
from loco.dialects.torch.serialised import (
    LISTS,
    SYMBOLIC,
    Target,
    location_in,
    module_path_in,
    names_in,
    parsed_target,
)
from loco.dialects.torch.sizes import StoredSizes, example_of
from loco.dialects.torch.stored import Opaque, StoredType

SCALAR_DTYPES = {"int": loco.int64, "float": loco.float64, "bool": loco.bool_}
_CHANGING_DTYPE = ("eq", "ne", "lt", "le", "gt", "ge", "logical_")
_ROW_MAJOR = 1
_WITHOUT_ELEMENTS = ("as_none", "as_device", "as_layout", "as_memory_format")
_KEEPING_ELEMENTS = VIEWS | {"resize"}
_BATCH_NORMS = ("batch_norm", "native_batch_norm", "_native_batch_norm_legit")


class Translation:
    """One serialised graph, and the graph to which its nodes are added.

    Attributes:
        held: What each name of the serialised graph stands for.
    """

    def __init__(self, serialised: Any, graph: Graph, sizes: StoredSizes) -> None:
        self._serialised, self._graph, self._sizes = serialised, graph, sizes
        self._metas = serialised["tensor_values"]
        self._location: Location | None = None
        self.held: dict[str, Held] = {}

    def run(self) -> None:
        """Add every node."""
        for node in self._serialised["nodes"]:
            self._location = location_in(node["metadata"].get("stack_trace") or "")
            target = parsed_target(node["target"])
            if target.stem == "higher_order":
                self._higher_order(node, target.name.partition(".")[2])
            elif target.stem != "_assert_tensor_metadata":  # dtypes cannot change after tracing
                self._call(node, target)

    def add(self, node: Node) -> Node:
        """Add a node at the current line."""
        if node.location is not self._location:
            node.location = self._location
        return self._graph.load(node)

    def values(self, arguments: Sequence[Any]) -> list[Value]:
        """The values for some serialised arguments, flat. A number becomes a constant."""
        flat = _flat([self._decoded(argument) for argument in arguments])
        return [self._value(item) for item in flat if isinstance(item, _VALUE_OR_NUMBER)]

    def _value(self, item: Any) -> Value:
        if isinstance(item, Computed):
            return item.value
        return item if isinstance(item, Value) else self.add(ConstGen(Tensor(item))).results[0]

    def _decoded(self, argument: Any) -> Any:
        [(kind, content)] = argument.items()
        if kind == "as_tensor":
            return self.held[content["name"]].read(self.add)
        if kind in ("as_int", "as_bool", "as_string"):
            return content
        if kind in ("as_ints", "as_bools", "as_strings"):
            return tuple(content)
        if kind in SYMBOLIC and "as_name" in content:
            return Computed(self.held[content["as_name"]].read(self.add), SYMBOLIC[kind])
        if kind in SYMBOLIC or kind == "as_optional_tensor":
            return self._decoded(content)
        if kind in LISTS:
            return tuple([self._decoded({LISTS[kind]: item}) for item in content])
        if kind == "as_float":
            return float(content)  # an infinity is stored as text
        if kind == "as_scalar_type":
            return dtype_of(content)
        if kind == "as_complex":
            return complex(float(content["real"]), float(content["imag"]))
        if kind == "as_layout" and content != STRIDED:
            raise FormatError("the program has a sparse tensor, which loco lacks")
        return None if kind in _WITHOUT_ELEMENTS else NotImplemented

    def _call(self, serialised: Any, target: Target) -> None:
        inputs, outputs = serialised["inputs"], names_in(serialised["outputs"])
        arguments = {each["name"]: self._decoded(each["arg"]) for each in inputs}
        if arguments.get("running_mean") and target.stem in _BATCH_NORMS and arguments["training"]:
            self._train_norm(inputs, arguments, outputs)
            return
        if arguments.get("running_mean") and arguments.get("use_input_stats"):
            raise FormatError(
                f"{target.name} updates its statistics in place; export the model after eval(), "
                "or call run_decompositions() before saving it"
            )
        if target.written:
            arguments.pop(target.written, None)
        node = self.add(self._node(serialised, target, arguments, outputs))
        if target.written or (target.is_in_place and target.stem not in _KEEPING_ELEMENTS):
            self._write(node, target, inputs, outputs)
        elif target.stem in MAY_SHARE and isinstance(node, TorchNode):
            self._share(node, target, inputs, arguments, outputs)
        else:
            self._name(node, outputs)

    def _train_norm(self, inputs: Any, arguments: Any, outputs: Any) -> None:
        """A batch norm in training writes to its statistics, though its name does not say so."""
        node = self.add(call("_native_batch_norm_legit_functional", arguments, 5))
        self._name(node, outputs)
        given = {each["name"]: each["arg"] for each in inputs}
        for name, value in zip(("running_mean", "running_var"), node.results[3:], strict=True):
            self.held[given[name]["as_tensor"]["name"]].write(value, self.add, "a batch norm")

    def _node(self, serialised: Any, target: Target, arguments: Any, outputs: Any) -> Node:
        cls = class_for(target.functional) or self._other_class(serialised, target)
        if cls is not None and "traced_ones" in cls.field_of:
            sizes = self._metas[serialised["inputs"][0]["arg"]["as_tensor"]["name"]]["sizes"]
            arguments["traced_ones"] = tuple(a for a, n in enumerate(sizes) if example_of(n) == 1)
        is_named = len(outputs) == 1 and not target.is_in_place
        labels = {"location": self._location, "name": outputs[0][0] if is_named else None}
        labels["module_path"] = module_path_in(serialised["metadata"].get("nn_module_stack") or "")
        if any(argument is NotImplemented for argument in arguments.values()):
            cls = None
        try:
            node = None if cls is None else cls.called_with(arguments, len(outputs), **labels)
        except GraphError:
            node = None
        if node is None or len(node.results) < sum(name is not None for name, _ in outputs):
            return self._opaque(serialised)
        return node

    def _other_class(self, serialised: Any, target: Target) -> type[TorchNode] | None:
        """The class of an op that has `out`, or that sees memory and is given a dense tensor."""
        cls = class_for(f"loco.dense.{target.functional}")
        if cls is None:
            return class_for(f"{target.functional}.Tensor") if target.written else None
        first, *others = serialised["inputs"]
        name = first["arg"]["as_tensor"]["name"]
        is_plain = all(x["arg"].get("as_memory_format", _ROW_MAJOR) == _ROW_MAJOR for x in others)
        is_dense = is_contiguous(self._metas[name]) and self.held[name].is_whole
        is_first = self._metas[name]["storage_offset"] == {"as_int": 0}
        return cls if is_plain and is_dense and is_first else None

    def _opaque(self, serialised: Any) -> Node:
        inputs = serialised["inputs"]
        flat = _flat([self._decoded(each["arg"]) for each in inputs])
        values = tuple(self._value(x) for x in flat if isinstance(x, Value | Computed))
        stored = tuple(self._stored(*output) for output in names_in(serialised["outputs"]))
        rest = {x["name"]: x["arg"] for x in inputs if not any(n for n, _ in names_in([x["arg"]]))}
        text = json.dumps({name: arg for name, arg in rest.items() if "as_graph" not in arg})
        return Opaque(values, short_name(serialised["target"]), stored, text)

    def _stored(self, name: str | None, kind: Kind) -> StoredType:
        if kind != "tensor":
            return StoredType(SCALAR_DTYPES[kind], ())
        if name not in self._metas:
            return StoredType(None)
        dims = map(self._sizes.dim, self._metas[name]["sizes"])
        texts = tuple(None if dim is None else str(dim) for dim in dims)
        return StoredType(dtype_of(self._metas[name]["dtype"]), texts)

    def _name(
        self, node: Node, outputs: Any, parent: Held | None = None, is_same: bool = False
    ) -> None:
        for (name, _), result in zip(outputs, node.results, strict=False):
            if name is not None:
                if result.name is None:
                    result.name = name
                self.held[name] = Held(result, parent, is_same=is_same)

    def _share(self, node: Node, target: Target, inputs: Any, arguments: Any, outputs: Any) -> None:
        sources = [name for name, kind in names_in([x["arg"] for x in inputs]) if name]
        metas = self._metas
        how = sharing(target.stem, arguments, metas[sources[0]], metas[outputs[0][0]])
        self._name(
            node, outputs, self.held[sources[0]] if how in ("same", "view") else None, how == "same"
        )
        if how == "either" and (target.stem != "einsum" or len(sources) == 1):
            for name, _ in outputs:
                for source in sources:
                    self.held[name].may_share_with(self.held[source])
        if target.is_in_place:
            self.held[sources[0]] = self.held[outputs[0][0]]

    def _write(self, node: Node, target: Target, inputs: Any, outputs: Any) -> None:
        tensors = [name for name, _ in names_in([x["arg"] for x in inputs]) if name in self._metas]
        written: Any = next((x["arg"] for x in inputs if target.written in ("", x["name"])), {})
        if "as_tensor" not in written or not node.results:
            raise FormatError(f"loco cannot follow what {target.name} writes in place")
        held, value = self.held[written["as_tensor"]["name"]], node.results[0]
        is_mixed = len({self._metas[name]["dtype"] for name in tensors}) > 1
        if is_mixed or target.written or target.stem.startswith(_CHANGING_DTYPE):
            value = self.add(
                call("type_as", {"self": value, "other": held.read(self.add)})
            ).results[0]
        held.write(value, self.add, target.name)
        if outputs and outputs[0][0]:
            value.name = outputs[0][0]
            self.held[outputs[0][0]] = held

    def _higher_order(self, serialised: Any, name: str) -> None:
        arguments = [each["arg"] for each in serialised["inputs"]]
        graphs = [x["as_graph"]["graph"] for x in arguments if "as_graph" in x]
        outputs = names_in(serialised["outputs"])
        node: Node | None = None
        if name == "cond":
            [flag], passed = self.values(arguments[:1]), tuple(self.values(arguments[3:]))
            node = If(flag, passed, *map(self._region, graphs))
        elif name == "while_loop":
            carried, captured = (tuple(self.values([group])) for group in arguments[2:4])
            node = While(carried, captured, *map(self._region, graphs))
        elif name == "wrap_with_set_grad_enabled":
            return self._inline(graphs[0], arguments[2:], outputs)
        elif name == "wrap_with_autocast" and not self._decoded(arguments[2]):
            return self._inline(graphs[0], arguments[5:], outputs)
        return self._name(self.add(node or self._opaque(serialised)), outputs)

    def _region(self, serialised: Any) -> Graph:
        inner = Translation(serialised, region := Graph(), self._sizes)
        for name, _ in names_in(serialised["inputs"]):
            inner.held[name or ""] = Held(region.load(Pull(name=name)))
        inputs = list(inner.held.values())
        inner.run()
        if any(held.writes for held in inputs):
            raise FormatError("a branch or a loop writes to its input in place")
        for value in inner.values(serialised["outputs"]):
            region.load(Push(value))
        return region

    def _inline(self, serialised: Any, arguments: Sequence[Any], outputs: Any) -> None:
        inner = Translation(serialised, self._graph, self._sizes)
        for (own, _), (outer, _) in zip(
            names_in(serialised["inputs"]), names_in(arguments), strict=True
        ):
            if own and outer:
                inner.held[own] = self.held[outer]
        inner.run()
        for (outer, _), (own, _) in zip(outputs, names_in(serialised["outputs"]), strict=True):
            if own and outer:
                self.held[outer] = inner.held[own]


_VALUE_OR_NUMBER = Value | Computed | int | float


def _flat(items: Sequence[Any]) -> list[Any]:
    return [leaf for item in items for leaf in (_flat(item) if type(item) is tuple else [item])]
