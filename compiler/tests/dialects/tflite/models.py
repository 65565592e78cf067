"""Builds small models with LiteRT's schema module, and compares inference with LiteRT's runs."""

import itertools
import struct
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import loco
from loco.dialects.tflite import TFLiteShapeInferenceRule, read_model, tensor_info
from loco.symbolic import evaluate, symbols_of

SIZES = ({"n": 2, "h": 8, "w": 12, "k": 3}, {"n": 3, "h": 13, "w": 7, "k": 1})


@dataclass
class Input:
    """An input whose dims are numbers or names. `data` fixes what it is fed."""

    dims: tuple
    dtype: str = "float32"
    data: object = None


def floats(*dims):
    return Input(dims)


def ints(*dims):
    return Input(dims, "int32")


def bools(*dims):
    return Input(dims, "bool")


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def options(kind, **fields):
    return getattr(schema, f"{kind}OptionsT")(**fields)


def _array(data):
    """Python's numbers become 32-bit ones."""
    array = np.asarray(data)
    if isinstance(data, np.ndarray | np.generic) or array.dtype.kind not in "if":
        return array
    return array.astype("float32" if array.dtype.kind == "f" and array.size else "int32")


def _bytes_of(array):
    if array.dtype.kind != "S":
        return array.tobytes()
    texts = array.ravel().tolist()
    offsets = itertools.accumulate(map(len, texts), initial=4 * (len(texts) + 2))
    return struct.pack(f"<{len(texts) + 2}i", len(texts), *offsets) + b"".join(texts)


class Subgraph:
    """Tensors are the schema's objects. Any other operand is made an input or a constant."""

    def __init__(self, model, name):
        self.model, self.index, self.specs = model, len(model.root.subgraphs), {}
        self.table = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name=name)
        model.root.subgraphs.append(self.table)

    def tensor(self, dtype="float32", dims=(), scale=None, **fields):
        dims = [dim if isinstance(dim, int) else -1 for dim in dims]
        tensor = schema.TensorT(
            shape=[abs(dim) for dim in dims],
            shapeSignature=dims if -1 in dims else None,
            type=getattr(schema.TensorType, dtype.upper()),
            name=f"t{self.index}_{len(self.table.tensors)}",
        )
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[0])
        vars(tensor).update(fields)
        self.table.tensors.append(tensor)
        return tensor

    def input(self, spec, **fields):
        tensor = self.tensor(spec.dtype, spec.dims, **fields)
        self.table.inputs.append(self.position(tensor))
        self.specs[self.position(tensor)] = spec
        return tensor

    def constant(self, data, **fields):
        array, buffers = _array(data), self.model.root.buffers
        buffers.append(schema.BufferT(data=np.frombuffer(_bytes_of(array), np.uint8)))
        dtype = "string" if array.dtype.kind == "S" else array.dtype.name
        return self.tensor(dtype, array.shape, buffer=len(buffers) - 1, **fields)

    def state(self, *dims):
        return self.tensor("float32", dims, isVariable=True)

    def position(self, operand):
        if operand is None:
            return -1
        if not isinstance(operand, schema.TensorT):
            operand = self.input(operand) if isinstance(operand, Input) else self.constant(operand)
        return self.table.tensors.index(operand)

    def op(self, name, *operands, out="float32", options=None, **fields):
        """Add an operator. `out` is a dtype or a tensor, or a list of those."""
        inputs = [*map(self.position, operands)]
        wanted = out if isinstance(out, list) else [out]
        results = [self.tensor(each) if isinstance(each, str) else each for each in wanted]
        operator = schema.OperatorT(inputs=inputs, outputs=[*map(self.position, results)], **fields)
        operator.opcodeIndex = self.model.code(name)
        if options is not None:
            kind = type(options).__name__.removesuffix("T")
            second = "" if kind in vars(self.model.option_kinds) else "2"
            kinds = schema.BuiltinOptions2 if second else self.model.option_kinds
            setattr(operator, f"builtinOptions{second}Type", getattr(kinds, kind))
            setattr(operator, f"builtinOptions{second}", options)
        self.table.operators.append(operator)
        return results if isinstance(out, list) else results[0]

    def returns(self, *tensors):
        self.table.outputs = [*map(self.position, tensors)]
        return self.index


class Model(Subgraph):
    """A model, which also stands for its first subgraph."""

    identifier = b"TFL3"
    operator_codes = schema.BuiltinOperator
    option_kinds = schema.BuiltinOptions

    def __init__(self):
        self.root = schema.ModelT(3, [], [], buffers=[schema.BufferT()], signatureDefs=[])
        super().__init__(self, "main")

    def subgraph(self, name="inner"):
        return Subgraph(self, name)

    def code(self, name):
        """Any name that the schema does not have is a custom op's."""
        number = getattr(self.operator_codes, name, None)
        code = schema.OperatorCodeT(builtinCode=32 if number is None else number)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if name == "BROADCAST_TO" else 1  # it never had a first
        code.customCode = name if number is None else None
        self.root.operatorCodes.append(code)
        return len(self.root.operatorCodes) - 1

    def sign(self, key, subgraph, *aliases):
        inputs = list(map(schema.TensorMapT, aliases, subgraph.table.inputs))
        self.root.signatureDefs.append(schema.SignatureDefT(inputs, [], key, subgraph.index))

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), self.identifier)
        return bytes(builder.Output())

    def named_dims(self):
        return {self.table.tensors[index].name: spec.dims for index, spec in self.specs.items()}


def infer(model, *, assume=True, **reading):
    """The inferred graph. Unless `inputs` is given, the inputs' dims have their names."""
    graph = read_model(model.content(), **{"inputs": model.named_dims(), **reading})
    assert loco.verify(graph) == []
    loco.apply(TFLiteShapeInferenceRule(), assume=assume).to(graph)
    return graph


def types(graph):
    """Each named value's type as text, regions included."""
    values = [value for node in loco.ir.walk(graph) for value in node.results if value.name]
    return {value.name: str(loco.type_of(value)) for value in values}


def feed(spec, sizes):
    shape = [eval(str(dim), {}, sizes) for dim in spec.dims]
    if spec.data is not None:
        return np.broadcast_to(np.asarray(spec.data, spec.dtype), shape).copy()
    counts = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    return np.asarray(counts % 2 if spec.dtype == "bool" else counts * 3 % 7 + 1, spec.dtype)


def run(model, sizes, *, delegate=False):
    """LiteRT's interpreter after one run: with every tensor kept, or with the default delegate."""
    built_in = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(
        model_content=model.content(),
        experimental_op_resolver_type=OpResolverType.AUTO if delegate else built_in,
        experimental_preserve_all_tensors=not delegate,
    )
    feeds = {index: feed(spec, sizes) for index, spec in model.specs.items()}
    for index, array in feeds.items():
        interpreter.resize_tensor_input(index, np.array(array.shape, np.int32))
    interpreter.allocate_tensors()
    for index, array in feeds.items():
        if array.size:
            interpreter.set_tensor(index, array)
    interpreter.invoke()
    return interpreter


def agree(model, sizes=SIZES, *, exact=True):
    """Check every dtype, dim, known element and condition against runs, and return the graph.

    Unless `exact`, a dim may hold a symbol that stands for data, which must then have one value.
    """
    graph = infer(model)
    for named in sizes:
        interpreter = run(model, named)
        details = {detail["index"]: detail for detail in interpreter.get_tensor_details()}
        known = dict(named)
        for constraint in loco.conditions(graph):
            assert eval(str(constraint.condition), {}, named), constraint
        for value in [v for node in graph for v in node.results if tensor_info(v)]:
            index, type_ = tensor_info(value).index, loco.type_of(value)
            real = details[index]["shape"].tolist()
            assert len(type_.dims) == len(real), (value, type_, real)
            for dim, size in zip(type_.dims, real, strict=True):
                if not exact and isinstance(dim, loco.Symbol):
                    known.setdefault(dim.name, size)
                assert evaluate(dim, known) == size, (value, type_, real)
            if type_.dtype.bits is not None:
                assert type_.dtype.numpy == details[index]["dtype"], (value, type_)
            if type_.items:
                _check_items(type_.items, interpreter.get_tensor(index).ravel().tolist(), known)
    return graph


def _check_items(items, real, known):
    for item, element in zip(items, real, strict=True):
        if isinstance(item, int | loco.Expr) and known.keys() >= {s.name for s in symbols_of(item)}:
            assert evaluate(item, known) == element, (items, real)
        elif isinstance(item, float):
            assert np.isclose(item, element, rtol=1e-6), (items, real)
