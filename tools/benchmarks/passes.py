"""The standard passes on graphs of several forms, at two sizes."""

import functools

import numpy as np
from tools.benchmarks.harness import growth

import loco
from loco.dialects import canonical as c
from loco.passes import standard_passes
from loco.rewrite import Phase


def forwards(graph, x, count):
    for _ in range(count // 2):
        x = graph.add(c.Forward(graph.add(c.Tanh(x))))
    return x


def reshapes(graph, x, count):
    for index in range(count):
        x = graph.add(c.FixedReshape(x, (-1, 2 ** (index % 3))))
    return x


def sinking(graph, x, count):
    x = graph.add(c.FeatureDecode(graph.add(c.FeatureEncode(x, "NHWC")), "NCHW"))
    for _ in range(count):
        x = graph.add(c.ReLU(x))
    return x


def constants(graph, x, count):
    total = graph.add(c.ConstGen(np.zeros(16, np.float32)))
    for index in range(count // 2):
        step = graph.add(c.ConstGen(np.full(16, index, np.float32)))
        total = graph.add(c.EltwiseAdd(total, step))
    return total


def fan_out(graph, x, count):
    total = x
    for _ in range(count // 2):
        total = graph.add(c.EltwiseAdd(total, graph.add(c.Tanh(x))))
    return total


def wide_concat(graph, x, count):
    return graph.add(c.TensorConcat([graph.add(c.Forward(x)) for _ in range(count)], 0))


def in_a_branch(graph, x, count):
    branches = loco.Graph(), loco.Graph()
    for branch in branches:
        branch.add(loco.Push(forwards(branch, branch.add(loco.Pull()), count // 2)))
    return graph.add(c.If(graph.input("flag", loco.bool_, []), [x], *branches)).results[0]


def conditions(graph, x, count):
    for index in range(count // 2):
        other = graph.input(f"other{index}", loco.float32, [f"m{index}", 4, 4, 4])
        graph.output(f"out{index}", graph.add(c.FixedReshape(other, (2, 4, 4, 4))))
    return x


FORMS = (forwards, reshapes, sinking, constants, fan_out, wide_concat, in_a_branch, conditions)


def graph_of(form, count):
    graph = loco.Graph()
    graph.output("y", form(graph, graph.input("x", loco.float32, ["n", 4, 4, 4]), count))
    return graph


def run(_):
    for form in FORMS:
        growth(
            form.__name__, Phase(standard_passes()).run, functools.partial(graph_of, form), 10_000
        )
