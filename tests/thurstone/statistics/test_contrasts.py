import numpy as np
import pandas as pd
import pytest

import thurstone

SCALE = np.linspace(-1, 1, 7)


def test_shared_observers_narrow_the_interval_of_a_difference(simulate_study):
    # Sensitive observers have large NDLs in both groups, and pairing removes that variance.
    sensitivities = np.linspace(0.3, 2, 16)

    def run_bootstrap(factor, name_prefix, seed):
        tables = [
            simulate_study(factor * sensitivity * SCALE, 30, seed=seed + index).assign(
                observer=f"{name_prefix}{index}"
            )
            for index, sensitivity in enumerate(sensitivities)
        ]
        return thurstone.bootstrap(thurstone.read(pd.concat(tables)))

    wide = run_bootstrap(1, "o", seed=0)
    paired = thurstone.compare(wide, run_bootstrap(0.7, "o", seed=100))
    unpaired = thurstone.compare(wide, run_bootstrap(0.7, "p", seed=100))
    assert (paired.num_shared, unpaired.num_shared, unpaired.correlation) == (16, 0, 0)
    assert paired.estimate == pytest.approx(unpaired.estimate)
    assert unpaired.low < 0 < paired.low < paired.estimate < paired.high < unpaired.high
