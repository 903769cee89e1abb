import numpy as np
import pandas as pd
import pytest

from thurstone.io.cells import factorize_texts


@pytest.mark.parametrize("num_texts", [0, 10, 5000])
def test_factorize_texts_equals_pandas_for_shared_and_distinct_objects(num_texts):
    rng = np.random.default_rng(0)
    # Equal texts are distinct objects here, and each object fills many cells.
    objects = np.array([f"s{index % 7}" for index in range(20)], object)
    texts = rng.choice(objects, (num_texts, 2))[::-1, 0]
    for actual, expected in zip(factorize_texts(texts), pd.factorize(texts), strict=True):
        np.testing.assert_array_equal(actual, expected)
