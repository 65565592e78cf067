"""loco as a guest in a long-lived process."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import loco
from toy import Concat, Halves, Unique, dims, infer


def build_and_infer(name):
    graph = loco.Graph()
    x = graph.input("x", loco.float32, [name, 4])
    half = graph.add(Halves(x)).results[0]
    graph.add(Unique(half))
    joined = graph.add(Concat([x, half, x]))
    infer(graph)
    return dims(joined), [str(c.condition) for c in loco.conditions(graph)]


def test_separate_graphs_work_in_separate_threads():
    names = [f"n{index // 4}" for index in range(400)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(build_and_infer, names))
    finally:
        sys.setswitchinterval(interval)
    assert results == [([f"2*{n} + {n}//2", "4"], [f"{n} % 2 == 0"]) for n in names]


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_collector_is_left_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        build_and_infer("n")
        assert gc.isenabled() is is_enabled
    finally:
        gc.enable()


def test_dropped_graphs_leave_nothing_behind():
    def objects_after(names):
        for name in names:
            build_and_infer(name)
        for _ in range(10):  # an entry of an intern table frees its parts for the next round
            gc.collect()
            loco.Symbol("new")  # tables clear dead entries away when they gain one
        return len(gc.get_objects())

    before = objects_after(f"warm{index}" for index in range(5))
    assert objects_after(f"size{index}" for index in range(200)) - before < 100
