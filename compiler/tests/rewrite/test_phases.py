import pytest

import loco
from loco.rewrite import Listener, Pass, Phase, RewriteError, Strategy
from toy import Relu, ToyRule


class Scripted(Pass):
    def __init__(self, name, changes):
        self._name, self._changes = name, changes

    @property
    def name(self):
        return self._name

    def rewrite(self, rewriter):
        self._changes -= 1
        return self._changes >= 0


class Log(Listener):
    text = ""

    def phase_began(self, phase, graph):
        self.text += "("

    def pass_began(self, step, graph):
        self.text += step.name

    def pass_ended(self, step, graph, changed):
        self.text += "!" * changed

    def phase_ended(self, phase, graph):
        self.text += ")"


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [(Strategy.SATURATE, "(a!b!cab!cab)"), (Strategy.RESTART, "(a!ab!ab!abc)")],
)
def test_strategies(strategy, expected):
    log = Log()
    passes = [Scripted("a", 1), Scripted("b", 2), Scripted("c", 0)]
    assert Phase(passes, strategy, listener=log).run(loco.Graph())
    assert log.text == expected


def test_a_quiet_phase_reports_no_change():
    assert not Phase([]).run(loco.Graph())
    assert not Phase([Phase([Scripted("a", 0)])]).run(loco.Graph())


@pytest.mark.parametrize("strategy", [Strategy.SATURATE, Strategy.RESTART])
def test_the_cap_names_the_restless_pass(strategy):
    passes = [Scripted("calm", 3), Scripted("restless", 10**9)]
    with pytest.raises(RewriteError, match=r"changed by restless$"):
        Phase(passes, strategy).run(loco.Graph())


def test_types_are_dropped_after_a_pass_that_changes_values():
    class Widen(Pass):
        def rewrite(self, rewriter):
            seen.append(rewriter.dims(y))
            if x.shape == (8,):
                return False
            x.shape = [8]
            return True

    graph, seen = loco.Graph(), []
    x = graph.input("x", loco.float32, [4])
    y = graph.add(Relu(x))
    Phase([Widen()]).run(graph, ToyRule())
    assert seen == [(4,), (8,)]


def test_a_class_is_not_a_pass():
    with pytest.raises(RewriteError, match="instances of Pass"):
        Phase([Scripted])
