import json
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from renders.worker import environment
from renders.worker.environment import ensure_environment, read_pins, start_worker
from renders.worker.process import WorkerError

# Stands in for uv: it creates the interpreter's link and records what it is asked to install.
FAKE_UV = """
import json, os, pathlib, sys

if "venv" in sys.argv:
    interpreter = pathlib.Path(sys.argv[-1], "bin/python")
    interpreter.parent.mkdir(parents=True)
    interpreter.symlink_to(sys.executable)
elif "FAKE_UV_ERROR" in os.environ:
    sys.exit(os.environ["FAKE_UV_ERROR"])
else:
    pathlib.Path("environment/bin/arguments.json").write_text(json.dumps(sys.argv))
"""


@pytest.fixture(autouse=True)
def worker_directory(tmp_path, monkeypatch):
    uv_path = tmp_path / "uv"
    uv_path.write_text(f"#!{sys.executable}{FAKE_UV}")
    uv_path.chmod(0o755)
    monkeypatch.setattr(environment, "_find_uv", lambda extras: str(uv_path))
    monkeypatch.setattr(environment, "get_cache_directory", lambda: tmp_path)
    return tmp_path / "worker"


def read_uv_arguments(interpreter):
    return json.loads(interpreter.with_name("arguments.json").read_text())


def test_extras_agree_on_the_versions_of_shared_packages():
    for extra in environment.EXTRAS:
        assert read_pins(extra).items() <= read_pins(*environment.EXTRAS).items()


def test_first_use_installs_only_that_extra_once(capsys):
    interpreter = ensure_environment(["illusions"])
    assert "Installing stimupy" in capsys.readouterr().err
    arguments = read_uv_arguments(interpreter)
    assert {"--no-deps", "stimupy==1.2.0"} <= set(arguments)
    assert not any(argument.startswith("bpy") for argument in arguments)
    assert ensure_environment(["illusions"]) == interpreter
    assert not capsys.readouterr().err


def test_environment_with_both_extras_serves_either():
    interpreter = ensure_environment(["illusions", "blender"])
    assert ensure_environment(["blender"]) == interpreter


def test_concurrent_first_uses_share_one_complete_environment(worker_directory, monkeypatch):
    barrier = threading.Barrier(3, timeout=60)
    install_packages = environment._install_packages

    def install_concurrently(*arguments):
        barrier.wait()
        install_packages(*arguments)

    monkeypatch.setattr(environment, "_install_packages", install_concurrently)
    with ThreadPoolExecutor(3) as executor:
        (interpreter,) = set(executor.map(ensure_environment, [["blender"]] * 3))
    assert "bpy==5.3.1" in read_uv_arguments(interpreter)
    assert list(worker_directory.iterdir()) == [interpreter.parents[1]]


def test_failed_installation_leaves_nothing(worker_directory, monkeypatch):
    monkeypatch.setenv("FAKE_UV_ERROR", "no route to host")
    with pytest.raises(WorkerError, match=r"no route to host\n.*IRNET_WORKER_PYTHON"):
        ensure_environment(["blender"])
    assert not list(worker_directory.iterdir())


def test_broken_environment_and_killed_build_are_replaced(worker_directory):
    interpreter = ensure_environment(["blender"])
    directory = interpreter.parents[1]
    shutil.copytree(directory, worker_directory / f".partial-{directory.name}-x", symlinks=True)
    interpreter.unlink()
    interpreter.symlink_to("uninstalled")
    assert ensure_environment(["blender"]).exists()
    assert list(worker_directory.iterdir()) == [directory]


@pytest.mark.parametrize("interpreter", ["/absent/python", sys.executable])
def test_unsuitable_interpreter_setting_is_named(worker_directory, monkeypatch, interpreter):
    monkeypatch.setenv("IRNET_WORKER_PYTHON", interpreter)
    with pytest.raises(WorkerError, match=r"IRNET_WORKER_PYTHON=.*blender\.txt"):
        start_worker("blender")
    assert not worker_directory.exists()


def test_interpreter_setting_requires_the_pinned_version(monkeypatch):
    monkeypatch.setenv("IRNET_WORKER_PYTHON", sys.executable)
    monkeypatch.setitem(environment.EXTRAS, "blender", "numpy")
    with pytest.raises(WorkerError, match=r"It has numpy .*, not 2\.2\.6"):
        start_worker("blender")
