from differential import outcomes


def test_no_run_of_a_random_model_contradicts_loco():
    results = list(outcomes(range(40), show=True))
    assert [(seed, fault) for seed, verdict, fault in results if verdict == "failed"] == []
    assert sum(verdict == "passed" for _, verdict, _ in results) >= 35
