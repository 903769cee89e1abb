"""A worker and its children end with the parent, and a Blender store survives the worker."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import renders
from renders import store_writer
from renders.blender import client
from renders.worker.process import WorkerError

pytestmark = pytest.mark.slow

JOBS = """
import os, subprocess, sys

def wait_for_child(fifo_path):
    # Both processes hold the FIFO open, so its reader sees EOF only when both have ended.
    with open(fifo_path, "w") as fifo:
        subprocess.run(["sh", "-c", "echo $TMPDIR; exec sleep 600"], stdout=fifo)

def inspect_blender():
    import bpy
    return {"num_datablocks": len(bpy.data.user_map()), "has_jax": "jax" in sys.modules}
"""
PARENT = """
import signal, sys
from renders.worker.process import Worker
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
worker = Worker(sys.executable, name="test")
worker.call(sys.argv[1], "wait_for_child", fifo_path=sys.argv[2])
"""
BLENDER_OPTIONS = {"engine": "blender", "size": 8, "samples": 1}


@pytest.fixture
def jobs_path(tmp_path):
    (tmp_path / "jobs.py").write_text(JOBS)
    return tmp_path / "jobs.py"


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_busy_worker_and_its_child_end_with_the_parent(jobs_path, tmp_path, signal_number):
    os.mkfifo(fifo_path := tmp_path / "fifo")
    parent = subprocess.Popen(
        [sys.executable, "-c", PARENT, jobs_path, fifo_path],
        cwd=Path(renders.__file__).parents[1],
        stderr=subprocess.DEVNULL,
    )
    with parent, fifo_path.open("rb", buffering=0) as fifo:
        temporary_directory = Path(fifo.readline().decode().strip())
        assert temporary_directory.is_dir()
        parent.send_signal(signal_number)
        os.set_blocking(fifo.fileno(), False)
        wait_until(lambda: fifo.read(1) == b"")
    assert parent.returncode == -signal_number
    assert not temporary_directory.exists()


@pytest.mark.blender
def test_blender_keeps_no_datablocks_of_earlier_scenes(jobs_path):
    other_scene = renders.draw("varied", "train", 0, 2)
    outcomes = []
    for _ in range(2):
        renders.render(other_scene, **BLENDER_OPTIONS)
        images = renders.render(renders.probe(), **BLENDER_OPTIONS)
        state = client.start_renderer().call(jobs_path, "inspect_blender")
        outcomes.append((images.luminance.tolist(), state))
    assert outcomes[0] == outcomes[1]
    assert not state["has_jax"]


@pytest.mark.blender
def test_blender_noise_does_not_depend_on_earlier_sample_counts():
    scene = renders.draw("paper", "train", 0, 0)
    worker_pid = client.start_renderer().call("os", "getpid")
    renders.render(scene, engine="blender", size=16, samples=64)
    actual = renders.render(scene, **BLENDER_OPTIONS)
    client.start_renderer().close()
    assert client.start_renderer().call("os", "getpid") != worker_pid
    np.testing.assert_array_equal(actual, renders.render(scene, **BLENDER_OPTIONS))


@pytest.mark.blender
def test_store_resumes_after_the_worker_dies(tmp_path, monkeypatch):
    encode_scene = client.encode_scene
    write_shard = store_writer.write_shard
    worker_pid = client.start_renderer().call("os", "getpid")

    def kill_worker(scene):
        os.kill(worker_pid, signal.SIGKILL)
        return encode_scene(scene)

    with monkeypatch.context() as patch:

        def kill_worker_in_next_scene(*arguments):
            write_shard(*arguments)
            patch.setattr(client, "encode_scene", kill_worker)

        patch.setattr(store_writer, "write_shard", kill_worker_in_next_scene)
        with pytest.raises(WorkerError, match=r"validation scene 0.*resumes.*SIGKILL"):
            renders.render_store(tmp_path, 3, **BLENDER_OPTIONS)
    with pytest.raises(renders.RenderError, match="2 of its 3"):
        renders.open_store(tmp_path)

    store = renders.render_store(tmp_path, 3, **BLENDER_OPTIONS)
    for split in renders.SPLITS:
        expected = renders.render(renders.draw("paper", split, 0, 0), **BLENDER_OPTIONS)
        np.testing.assert_allclose(np.array(store.read(split))[:, 0], expected, rtol=1.3e-4)
