"""Times the standard passes on graphs of several forms, each at two sizes a factor of ten apart.

It exits with 1 if the larger graph of any form takes more than 15 times as long.
"""

import argparse
import gc
import sys
import time

import numpy as np

import loco
from loco.dialects import canonical as c
from loco.passes import standard_passes
from loco.rewrite import Phase

MAX_RATIO = 15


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


def seconds(form, count):
    graph = loco.Graph()
    graph.output("y", form(graph, graph.input("x", loco.float32, ["n", 4, 4, 4]), count))
    gc.collect()
    start = time.process_time()
    Phase(standard_passes()).run(graph)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=10_000, help="the larger size")
    count = parser.parse_args().nodes
    worst = 0
    for form in FORMS:
        small = sorted(seconds(form, count // 10) for _ in range(3))[1]
        large = seconds(form, count)
        worst = max(worst, large / small)
        each = f"{large / count * 1e6:.0f} us a node"
        print(f"{form.__name__:<12}{small:>8.3f} s{large:>8.3f} s{large / small:>6.1f}x  {each}")
    return int(worst > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
