import sys

import pytest
from PIL import Image
from typer.testing import CliRunner

import renders
from irnet_jax.cli import app
from renders.worker import environment


def run_irnet(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_render_passes_its_flags_and_reports_other_parts(tmp_path):
    command = ["render", tmp_path, "--count", 3, "--size", 32, "--samples", 8, "--seed", 5]
    assert "1 scenes await the other parts" in run_irnet(*command, "--part", "1/2").stdout
    assert "3 paper scenes" in run_irnet(*command, "--part", "0/2").stdout
    expected = renders.StoreSettings(3, 32, "jax", "paper", 5, 8, False)
    assert renders.open_store(tmp_path).settings == expected


@pytest.mark.parametrize(
    "flags", [["--scenes", "x"], ["--part", "3/2"], ["--part", "x"], ["--denoise"], ["--size", 1]]
)
def test_render_error_names_the_flag(tmp_path, flags):
    result = run_irnet("render", tmp_path, "--count", 3, *flags)
    assert result.exit_code == 2
    assert flags[0] in result.stderr


def test_render_without_the_blender_extra_creates_no_store(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "uv", None)
    monkeypatch.delenv("IRNET_WORKER_PYTHON", raising=False)
    monkeypatch.setattr(environment, "get_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setattr(environment, "_shared_workers", {})
    result = run_irnet("render", tmp_path / "store", "--count", 3, "--engine", "blender")
    assert result.exit_code == 2
    assert 'pip install ".[blender]"' in result.stderr
    assert not (tmp_path / "store").exists()


def test_show_replaces_only_its_own_output(store, tmp_path):
    path = tmp_path / "photo.png"
    path.write_bytes(b"original")
    command = ["show", store.address, "--out", path, "--split", "test", "--start", 3]
    refusal = run_irnet(*command)
    assert refusal.exit_code == 2
    assert "--force" in refusal.stderr
    assert path.read_bytes() == b"original"
    assert run_irnet(*command, "--force").exit_code == 0
    assert run_irnet(*command).exit_code == 0
    with Image.open(path) as sheet:
        assert sheet.height > 2 * sheet.width  # One column of three panels.


def test_show_refuses_a_start_past_the_split(store, tmp_path):
    result = run_irnet("show", store.address, "--out", tmp_path / "a.png", "--start", 70)
    assert result.exit_code == 2
    assert "0 to 69" in result.stderr
