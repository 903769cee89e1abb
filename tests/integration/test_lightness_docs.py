import re
import shutil

import pytest
from doc_examples import DOCS_DIRECTORY, read_page, run_page

from irnet_jax.evaluation.accuracy import METRIC_TITLES
from irnet_jax.models.classical import CLASSICAL_MODELS


@pytest.mark.parametrize("page", ["scenes.md", "stores.md", "training.md", "lab.md"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


def test_photograph_tutorial_discounts_the_shadow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DOCS_DIRECTORY / "images" / "scene.jpg", ".")
    assert run_page("tutorials/photograph.md")["reflectance"].shape == (256, 256)


def test_manual_has_a_table_row_for_every_model_and_metric():
    first_cells = " ".join(
        re.findall(r"^\| (.*?) \|", read_page("lab.md") + read_page("accuracy.md"), re.MULTILINE)
    )
    for name in (*CLASSICAL_MODELS, *METRIC_TITLES):
        assert f"`{name}`" in first_cells
