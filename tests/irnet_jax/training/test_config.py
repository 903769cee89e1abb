import dataclasses
from pathlib import Path

import pytest

from irnet_jax import IRNetError, configure


def test_keywords_override_file_and_file_overrides_preset(tmp_path):
    file = tmp_path / "a.toml"
    file.write_text('preset = "Paper"\nloss = "MSE"\nBatch = 9\nlearning-rate = 1\nminutes = 3')
    overrides = {"batch": 2, "learning_rate": 1, "epochs": None, "steps": 5}
    expected = dataclasses.replace(configure("paper"), **overrides)
    assert configure(file=file, batch=2, steps=5) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"btach": 1}, "Unknown setting"),
        ({"batch": "8"}, "batch cannot be '8'. Expected `int`"),
        ({"batch": True}, "batch cannot be True. Expected `int`"),
        ({"minutes": float("nan")}, "minutes cannot be nan"),
        ({"learning_rate": float("inf")}, "learning_rate cannot be inf"),
        ({"augment": "mild"}, "augment must be one of none, relight"),
        ({"preset": "large"}, "preset must be one of"),
        ({"steps": 1, "minutes": 1}, "only one"),
        ({"epochs": 1}, "needs a store"),
        ({"data": "x", "size": 64}, "only without a store"),
    ],
)
def test_configure_names_invalid_setting(settings, message):
    with pytest.raises(IRNetError, match=message):
        configure(**settings)


def test_recipes_of_the_shipped_weights_are_valid_settings():
    recipes = sorted((Path(__file__).parents[3] / "experiments/lightness/recipes").glob("*.toml"))
    assert [configure(file=recipe).batch for recipe in recipes] == [32, 16, 32, 32, 8]
