"""The `irnet` command as a cluster runs it: killed, resumed, and on several devices and hosts."""

import json
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from irnet_process import IRNetProcess
from training_figures import use_blank_figures
from typer.testing import CliRunner

import renders
from irnet_jax import cli, configure, train
from irnet_jax.networks.weights import read_weights

pytestmark = pytest.mark.slow


@pytest.fixture
def start_irnet(tmp_path_factory):
    """Starts the command in another process, which can import the tests' networks."""
    commands = []

    def start(*arguments, num_devices=1):
        commands.append(IRNetProcess(arguments, tmp_path_factory.mktemp("logs"), num_devices))
        return commands[-1]

    yield start
    for command in commands:
        command.process.kill()


def invoke_irnet(*arguments):
    return CliRunner().invoke(cli.app, list(map(str, arguments)))


def format_flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def read_metric(run, name):
    lines = (run / "metrics.jsonl").read_text().splitlines()
    return [record[name] for record in map(json.loads, lines) if name in record]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_concurrent_parts_and_a_kill_give_the_same_store(start_irnet, store, tmp_path):
    path = tmp_path / "scenes"
    command = ["render", path, "--count", 78, "--size", 32, "--samples", 8, "--part"]
    first, second = start_irnet(*command, "0/2"), start_irnet(*command, "1/2")
    second.wait_for_path(path / "train/luminance/c/0")
    second.process.kill()
    second.wait_for_exit(-signal.SIGKILL)
    first.wait_for_exit()
    with pytest.raises(renders.RenderError, match="unfinished"):
        renders.open_store(path)
    assert "78 paper scenes" in invoke_irnet(*command, "1/2").stdout
    for split in renders.SPLITS:
        np.testing.assert_array_equal(renders.open_store(path).read(split), store.read(split))


def test_interrupted_run_matches_uninterrupted_run_bit_for_bit(start_irnet, store, tmp_path):
    settings = {"data": store.address, "steps": 240, "checkpoint_every": 80}
    settings |= {"network": "tiny_networks:Masked", "learning_rate": 0.02, "augment": "relight"}
    reference, run, flags = tmp_path / "reference", tmp_path / "run", format_flags(settings)
    with use_blank_figures():
        train(reference, configure(**settings))

    trainer = start_irnet("train", run, *flags)
    trainer.wait_for_path(run / "tensorboard")
    trainer.process.terminate()
    assert "The same command resumes" in trainer.wait_for_exit(143)
    trainer = start_irnet("train", run, *flags)
    trainer.wait_for_path(run / "checkpoints/160")
    trainer.process.kill()
    trainer.wait_for_exit(-signal.SIGKILL)
    assert not (run / "checkpoints/240").exists()
    assert "240 steps" in invoke_irnet("train", run, *flags).stdout

    np.testing.assert_equal(read_weights(run).tensors, read_weights(reference).tensors)
    assert read_metric(run, "validation_rms") == read_metric(reference, "validation_rms")
    assert read_metric(reference, "loss")[-1] < 0.95 * read_metric(reference, "loss")[0]
    evaluate_flags = ["--data", store.address, "--network", settings["network"], "--json"]
    result = json.loads(invoke_irnet("evaluate", run, *evaluate_flags).stdout)
    assert result["n_images"] == 4
    assert result["median_rms_affine"] < result["median_rms"] < 0.25


def test_devices_and_hosts_match_one_device(start_irnet, store, tmp_path):
    # A batch of 5 is a multiple of neither 2 nor 3, and the network has batch statistics.
    settings = {"data": store.address, "preset": "paper", "network": "tiny_networks:Masked"}
    settings |= {"checkpoint_every": 2, "augment": "relight", "cooldown": 0, "learning_rate": 0.02}
    reference, run = tmp_path / "reference", tmp_path / "run"
    command = ["train", run, *format_flags(settings), "--steps"]
    cluster = ["--coordinator", f"127.0.0.1:{find_free_port()}", "--processes", 2]
    with use_blank_figures():
        train(reference, configure(**settings, steps=4))
    hosts = [start_irnet(*command, 2, *cluster, "--process-id", index) for index in (0, 1)]
    assert ["2 steps" in host.wait_for_exit() for host in hosts] == [True, False]
    start_irnet(*command, 4, num_devices=3).wait_for_exit()
    for name in ("loss", "validation_rms"):
        assert read_metric(run, name) == pytest.approx(read_metric(reference, name), rel=1e-3)
    expected = read_weights(reference).tensors
    for name, tensor in read_weights(run).tensors.items():
        np.testing.assert_allclose(tensor, expected[name], atol=1e-4)


def test_sigterm_ends_distributed_startup():
    code = f"""
import os, signal, time
from irnet_jax.runtime import initialize_distributed
address = "127.0.0.1:{find_free_port()}"
initialize_distributed(distributed=False, coordinator=address, processes=1, process_id=0)
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(5)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--batch", 0], "--batch cannot be 0. Expected `int` >= 1."),
        (["--processes", 2], "--processes and --process-id need --coordinator."),
        (
            ["--preset", "paper", "--depth", 16],
            "--depth 16 with --width 32 gives the paper network 2,097,152 channels; the limit is "
            "8,192.",
        ),
    ],
)
def test_train_reports_invalid_flags_in_one_message(flags, message, tmp_path):
    result = invoke_irnet("train", tmp_path, *flags)
    assert (result.exit_code, result.stderr) == (2, f"Error: {message}\n")


def test_process_reports_missing_store_in_one_message(tmp_path):
    command = [sys.executable, "-m", "irnet_jax", "show", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.startswith("Error: There is no scene store")
    assert "Traceback" not in process.stderr


def test_help_does_not_import_jax():
    code = "import sys; sys.modules['jax'] = None; import irnet_jax.__main__"
    command = [sys.executable, "-c", code, "train", "--help"]
    assert "--learning-rate" in subprocess.run(command, capture_output=True, text=True).stdout
