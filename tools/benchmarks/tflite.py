"""Reading and inferring generated TFLite models, for each operator."""

import flatbuffers
from ai_edge_litert import schema_py_generated as schema
from tools.benchmarks.harness import row, seconds

import loco
from loco.dialects.tflite import TFLiteShapeInferenceRule, read_model


def residual_network(blocks):
    """Blocks of a convolution, a sum and an activation, with a dynamic batch, height and width."""
    names = schema.BuiltinOperator
    codes = [schema.OperatorCodeT(c, builtinCode=c) for c in (names.CONV_2D, names.ADD, names.RELU)]
    tensors, operators = [], []

    def tensor(shape=(1, 1, 1, 2), **fields):
        tensors.append(schema.TensorT(list(shape), name=f"tensor{len(tensors)}", **fields))
        return len(tensors) - 1

    def operator(code, inputs, *options):
        operators.append(schema.OperatorT(code, inputs, [tensor()], *options))
        return len(tensors) - 1

    x = tensor(shapeSignature=[-1, -1, -1, 2])
    conv = schema.BuiltinOptions.Conv2DOptions, schema.Conv2DOptionsT(strideH=1, strideW=1)
    for _ in range(blocks):
        y = operator(0, [x, tensor((2, 3, 3, 2), buffer=1), tensor([2], buffer=2)], *conv)
        x = operator(2, [operator(1, [x, y])])
    buffers = [schema.BufferT(), schema.BufferT([0] * 144), schema.BufferT([0] * 8)]
    model = schema.ModelT(3, codes, [schema.SubGraphT(tensors, [0], [x], operators)], None, buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def run(_):
    infer = loco.apply(TFLiteShapeInferenceRule()).to
    for count in (300, 30_000):
        content = residual_network(count // 3)
        row(f"read {count}", "µs", 1e6 * seconds(read_model, lambda x=content: [x]) / count)
        row(f"infer {count}", "µs", 1e6 * seconds(infer, lambda x=content: [read_model(x)]) / count)
