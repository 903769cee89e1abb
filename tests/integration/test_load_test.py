import pytest

from experiments.benchmark.crowd import Load, run_load_test


@pytest.mark.slow
def test_every_acknowledged_response_is_stored_after_sigkill(tmp_path):
    load = Load(3, ("--repeats", "1"), num_responses=4, response_interval_s=0, ramp_up_s=0)
    result = run_load_test(tmp_path / "study", load)
    assert len(result.latencies_ms) == result.num_stored == 12
