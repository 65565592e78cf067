import pytest
from differential import Trial, outcomes


def test_no_run_of_a_random_model_contradicts_loco():
    results = list(outcomes(range(40), show=True))
    assert [(seed, fault) for seed, verdict, fault in results if verdict == "failed"] == []
    assert sum(verdict == "passed" for _, verdict, _ in results) >= 35


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(1769, id="the runtime folds a condition that loco leaves open"),
        pytest.param(10731, id="pinned sizes let it do so"),
        pytest.param(20255, id="a rerun contradicts an earlier answer"),
        pytest.param(21170, id="an output would merge with a value whose rank is a secret"),
        pytest.param(21230, id="an error rests on a bound of a quotient"),
        pytest.param(22498, id="a rank lets ONNX find the size on which a dead branch fails"),
        pytest.param(23097, id="a decided branch stays since other fragile code needs it"),
        pytest.param(22150, id="ONNX refuses an original that the runtime loads"),
        pytest.param(23635, id="a pool of known channels has an empty result"),
        pytest.param(40374, id="ONNX learns a size that loco leaves open"),
        pytest.param(25512, id="ONNX decides a branch from a size that loco disputes"),
        pytest.param(26704, id="a later fact makes an earlier dim negative"),
        pytest.param(30563, id="ONNX raises a ValueError on an untyped value"),
        pytest.param(25444, id="a hidden length would make the sizes of a Resize empty"),
        pytest.param(26217, id="a computed target has both 0 and -1"),
        pytest.param(26253, id="a duplicate would tell the size on which a dead branch fails"),
        pytest.param(26751, id="so would a duplicate in a branch that is inlined"),
        pytest.param(26448, id="a Gather of a Range that counts down would become a Slice"),
        pytest.param(40790, id="an output would merge with a value whose size is a secret"),
        pytest.param(40892, id="a Shape serves both a condition and an output"),
        pytest.param(41572, id="a stale rank contradicts what ONNX now infers"),
        pytest.param(50203, id="a loop carries a value whose size ONNX misjudges"),
        pytest.param(62850, id="a loop lies in two branches that the runtime would inline"),
        pytest.param(101816, id="so does a Scan"),
        pytest.param(63476, id="only a stale size lets the original load"),
        pytest.param(66394, id="a size of 0 would be folded into a divisor"),
        pytest.param(61008, id="buffers are shared by the stale rank of an output"),
        pytest.param(29134, id="so that a stale rank before it has to stay"),
        pytest.param(71665, id="a branch gives a constant once an inner If is inlined"),
        pytest.param(72938, id="a later node reads such a constant"),
        pytest.param(41283, id="buffers would be shared by a size that ONNX misjudges"),
        pytest.param(72064, id="so they would once the nodes between are gone"),
        pytest.param(102711, id="or by a stale rank inside the model"),
        pytest.param(103367, id="the sizes of a Resize follow a value whose rank is a secret"),
        pytest.param(103421, id="a captured value would go with a Shape far downstream"),
        pytest.param(105188, id="the runtime folds a size that loco leaves open"),
        pytest.param(105674, id="ONNX knows a size of a value whose rank loco leaves open"),
        pytest.param(108516, id="a decided branch stays since it gives an output"),
        pytest.param(109620, id="a constant target of 0 would make an Expand a no-op"),
        pytest.param(124665, id="removing dead nodes would change how buffers are shared"),
        pytest.param(131382, id="a loop with no trip gives a size that ONNX misjudges"),
        pytest.param(133467, id="a Squeeze gives an output whose rank varies"),
        pytest.param(134190, id="a rewrite after a branch would hide a length from ONNX"),
        pytest.param(154077, id="a Shape reads a value of a stale rank"),
        pytest.param(152618, id="or an output, and only its stale sizes fold it away"),
        pytest.param(150778, id="a stale rank that no Shape reads lets the original load"),
        pytest.param(151222, id="a dead branch in a loop reads what an earlier loop carries"),
        pytest.param(110622, id="any change to the annotations would share buffers otherwise"),
    ],
)
def test_rare_models(seed):
    assert next(Trial(seed).faults(), None) is None
