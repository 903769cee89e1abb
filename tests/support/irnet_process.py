"""Runs `irnet` in processes forked from a server that has imported the training stack once."""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path

import jax
from compilation_levels import install_compilation_levels

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "irnet_jax.cli", "irnet_jax.training.loop"])


class IRNetProcess:
    """A started `python -m irnet_jax ARGUMENTS`, whose output goes to files in `log_directory`."""

    def __init__(self, arguments, log_directory, num_devices):
        self._stdout_path, self._stderr_path = log_directory / "stdout", log_directory / "stderr"
        log_paths = (self._stdout_path, self._stderr_path)
        self.process = _CONTEXT.Process(
            target=_run_irnet, args=(list(map(str, arguments)), log_paths, num_devices)
        )
        self.process.start()

    def wait_for_exit(self, expected_status=0):
        """Returns standard output, or standard error if `expected_status` is not 0."""
        self.process.join(timeout=300)
        stderr = self._stderr_path.read_text()
        assert self.process.exitcode == expected_status, stderr
        assert "Traceback" not in stderr
        return stderr if expected_status else self._stdout_path.read_text()

    def wait_for_path(self, path):
        """Returns once `path` exists. The process must not exit first."""
        while not path.exists():
            assert self.process.is_alive(), self._stderr_path.read_text()
            self.process.join(timeout=0.002)


def _run_irnet(arguments, log_paths, num_devices):
    for descriptor, path in enumerate(log_paths, start=1):
        with Path(path).open("w") as log_file:
            os.dup2(log_file.fileno(), descriptor)
    install_compilation_levels()
    jax.config.update("jax_num_cpu_devices", num_devices)
    sys.argv[1:] = arguments
    try:
        runpy.run_module("irnet_jax", run_name="__main__")
    finally:
        # JAX registers this to run at exit, but multiprocessing drops the server's exit handlers.
        jax.distributed.shutdown()
