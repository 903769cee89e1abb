import json

import pytest

from experiments.scaling import demo


@pytest.mark.slow
def test_bootstrap_and_nuts_intervals_contain_true_ndl(tmp_path, capsys):
    demo.run_demo(tmp_path)
    assert "simulated study, whose true NDL is 2.50" in capsys.readouterr().out
    for method in ("bootstrap", "nuts"):
        result = json.loads((tmp_path / f"simulated_scale_{method}.json").read_text())
        assert 1.2 < result["ndl"]["low"] < 2.5 < result["ndl"]["high"] < 3.5
        assert not result["warnings"]
    assert (tmp_path / "simulated_scale.png").stat().st_size
