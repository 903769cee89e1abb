import numpy as np
import pandas as pd

from thurstone.io.text_array import concatenate_texts, encode_texts, factorize_texts


def draw_texts(seed, shape):
    rng = np.random.default_rng(seed)
    return rng.choice(rng.permutation(np.array(["", "a", "b", "001", "é"], object))[:4], shape)


def test_text_array_indexes_and_compares_like_an_object_array():
    for seed in range(10):
        cells, other = draw_texts(seed, (20, 3)), draw_texts(seed + 10, 20)
        texts = encode_texts(cells)
        assert texts[3, 1] == cells[3, 1]
        np.testing.assert_array_equal(np.asarray(texts[::2, [2, 0]]), cells[::2, [2, 0]])
        for text in ("", "a", "absent"):
            np.testing.assert_array_equal(texts != text, cells != text)
        np.testing.assert_array_equal(texts[:, 0] == texts[:, 1], cells[:, 0] == cells[:, 1])
        np.testing.assert_array_equal(other == texts[:, 0], other == cells[:, 0])
        np.testing.assert_array_equal(encode_texts(other) == texts[:, 0], other == cells[:, 0])


def test_concatenation_merges_vocabularies_and_factorizes_in_order_of_appearance():
    parts = [draw_texts(seed, length) for seed, length in enumerate([0, 5, 9, 2])]
    actual = factorize_texts(concatenate_texts([encode_texts(part) for part in parts]))
    for values, expected in zip(actual, pd.factorize(np.concatenate(parts)), strict=True):
        np.testing.assert_array_equal(values, expected)
