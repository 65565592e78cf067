"""Times reading and inference on generated TFLite models of growing size, in CPU time."""

import time

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

import loco
from loco.dialects.tflite import TFLiteShapeInferenceRule, read_model

REPEATS = 3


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


def timed(content):
    start = time.process_time()
    graph = read_model(content)
    read = time.process_time()
    loco.apply(TFLiteShapeInferenceRule()).to(graph)
    return read - start, time.process_time() - read


def main():
    print(f"{'operators':>10} {'read (ms)':>10} {'infer (ms)':>11}")
    for blocks in (100, 1000, 10_000):
        content = residual_network(blocks)
        read, infer = map(min, zip(*[timed(content) for _ in range(REPEATS)], strict=True))
        print(f"{3 * blocks:>10} {read * 1e3:>10.1f} {infer * 1e3:>11.1f}")


if __name__ == "__main__":
    main()
