import numpy as np
import pytest

from thurstone import InputError
from thurstone.io.ratings import read_ratings

LABELS = ("café", "-1ev", "sky")


def test_numeric_columns_are_indexed_by_label(tmp_path):
    text = "Ratings\nnote;image;gloss\nok;cafe\u0301;0,5\n;'-1ev;1,250\n;sky;NA\n"
    (tmp_path / "ratings.csv").write_text(text, "utf-16")
    ratings = read_ratings(tmp_path / "ratings.csv", LABELS, "utf-16")
    assert (tuple(ratings.index), list(ratings)) == (LABELS, ["gloss"])
    np.testing.assert_array_equal(ratings["gloss"], [0.5, 1.25, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,gloss\nsea,1", "No column holds the stimuli"),
        ("café,1\nsky,2", "needs a header"),
        ("image,gloss\nsky,1\nsky,2", "Row 3: it repeats the stimulus 'sky'"),
        ("image,gloss\ncafé,1\nsky,high", "Row 3: 'high' is not a number"),
        ("image,gloss\ncafé,1\nsky,inf", "Row 3: 'inf' is not a number"),
        ('image,size\ncafé,950\nsky,"1,200"', "Row 3: '1,200' could be thousands"),
        ("image;gloss;size\ncafé;0,5;1.200", "Row 2: '1.200' could be thousands"),
        ("image,gloss,gloss\ncafé,1,2", "Several columns"),
        ("image,note\ncafé,ok", "No column holds numbers"),
    ],
)
def test_invalid_ratings_name_their_cause(tmp_path, text, message):
    (tmp_path / "ratings.csv").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_ratings(tmp_path / "ratings.csv", LABELS)
