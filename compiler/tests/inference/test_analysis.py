import pytest

import loco
from loco.dialects import canonical as c


def test_it_answers_about_old_and_new_values_and_leaves_the_graph_untyped():
    graph = loco.Graph()
    x, y = graph.input("x", loco.float32, ["n", 3]), graph.input("y", loco.float32, ["m", 3])
    graph.output("halves", graph.add(c.Split(x, 2)).results[0])
    graph.declare("m <= 8")
    analysis = loco.Analysis(graph)
    [n, _], [m, _] = analysis.dims(x), analysis.dims(y)
    assert analysis.proves(loco.equal(n % 2, 0))
    assert (analysis.decide(m > 8), analysis.decide(m > n)) == (False, None)
    assert analysis.bounds(2 * m + 1) == (1, 17)
    joined = graph.add(c.TensorConcat((x, y), 0))
    assert analysis.dims(joined) == (n + m, 3)
    assert not loco.shape_known(joined)
    with pytest.raises(loco.Declined):
        analysis.constant(graph.add(c.Shape(joined)))


def test_an_inconsistent_graph_has_none():
    graph = loco.Graph()
    graph.add(c.FixedReshape(graph.input("x", loco.float32, [3]), (4,)))
    with pytest.raises(loco.ShapeError):
        loco.Analysis(graph)
