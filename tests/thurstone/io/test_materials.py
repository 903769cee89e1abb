import pandas as pd
import pytest
from PIL import Image

import thurstone
from thurstone.io.images import encode_stimulus
from thurstone.io.materials import find_materials
from thurstone.study.config import load_study
from thurstone.study.messages import StartRequest, TrialResponse
from thurstone.study.sessions import SessionStore

SET_LEVELS = {"Large": 10, "Small": 200}


@pytest.fixture
def directory(tmp_path):
    """Two sets with the same file names."""
    for name, level in SET_LEVELS.items():
        (tmp_path / name).mkdir()
        for label in "ab":
            Image.new("L", (4, 4), level).save(tmp_path / name / f"{label}.png")
    return tmp_path


def test_directory_gives_each_group_only_its_own_images(directory):
    table = pd.DataFrame({"group": list(SET_LEVELS), "winner": "a", "loser": "b"})
    data = thurstone.read(table)
    large, small = find_materials(data, data.groups(), directory, None)
    assert large.images["a"] == directory / "Large" / "a.png"
    assert small.images["a"] == directory / "Small" / "a.png"
    large, small = find_materials(data, data.groups(), directory / "Large", None)
    assert (len(large.images), len(small.images)) == (2, 0)


def test_database_gives_each_set_its_question_and_images(directory):
    path = directory / "study.toml"
    path.write_text('question = "Which?"\n[sets.Large]\n[sets.Small]\nquestion = "Glossier?"')
    store = SessionStore(load_study(path))
    with store.open_transaction():
        token = store.start_session(StartRequest()).token
        for index in range(2):
            response = TrialResponse(
                trial_index=index, side="left", rt_ms=500, input_device="key", image_width=4
            )
            store.record_response(token, response)
    store.close()
    data = thurstone.read(store.study.database)
    large, small = find_materials(data, data.groups(), directory / "Large", None)
    assert (large.question, small.question) == ("Which?", "Glossier?")
    expected = encode_stimulus(directory / "Small" / "b.png", 100).png
    assert small.images["b"].read_png() == expected
    pooled = data.pool_groups()
    assert find_materials(pooled, pooled.groups(), directory / "Large", None) == [("", {})]
