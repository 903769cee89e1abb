import contextlib
import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import renders
from renders.worker.environment import EXTRAS, ensure_environment
from renders.worker.process import WorkerError

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="count a skipped test as failed")
    parser.addoption("--optimize-all", action="store_true", help="compile as outside the tests")


def pytest_configure(config):
    """Sets the environment that pytest-xdist's workers and all subprocesses inherit."""
    # Hypothesis looks for its generator's referrers, which `gc.freeze` hides.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random` was passed")
    if hasattr(config, "workerinput"):
        # .ci/run preloads jemalloc for the workers. The browsers and Blender have their own.
        os.environ.pop("LD_PRELOAD", None)
        return
    if "IRNET_WORKER_PYTHON" not in os.environ:
        with contextlib.suppress(WorkerError):
            os.environ["IRNET_WORKER_PYTHON"] = str(ensure_environment(list(EXTRAS)))
    # Each worker has one core, on which idle threads of these libraries would spin.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", PJRT_NPROC="1")
    # Compilation is most of the suite's time, so all processes share one cache. It is new in each
    # session, unless IRNET_TEST_CACHE names a directory to keep.
    if not (cache_home := os.environ.get("IRNET_TEST_CACHE")):
        cache_home = tempfile.mkdtemp(prefix="irnet-test-cache-")
        config.add_cleanup(lambda: shutil.rmtree(cache_home, ignore_errors=True))
    os.environ["XDG_CACHE_HOME"] = cache_home
    jax_settings = {
        "jax_compilation_cache_dir": str(Path(cache_home, "irnet")),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in jax_settings.items():
        os.environ[name.upper()] = str(value)
        if jax := sys.modules.get("jax"):  # Another conftest.py has already imported it.
            jax.config.update(name, value)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from traversing the imported libraries, now and later."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()


def pytest_collection_finish(session):
    # Not at module level: `pytest_configure` must set JAX's environment first.
    from compilation_levels import install_compilation_levels

    if not session.config.getoption("--optimize-all"):
        install_compilation_levels()


def pytest_runtest_setup(item):
    if item.get_closest_marker("blender") and "IRNET_WORKER_PYTHON" not in os.environ:
        pytest.skip("the Python 3.13 worker environment is unavailable")


def pytest_runtest_logfinish():
    # What survives a test is mostly JAX's caches and imports, which need no further traversal.
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-on-skip"):
        report.outcome = "failed"
    return report


@pytest.fixture
def disable_xla_optimizations():
    """Applies level 0 to `OPTIMIZED_FUNCTIONS` too, for a test that runs them only briefly."""
    import jax  # Not at module level: `pytest_configure` must set JAX's environment first.

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session")
def shared():
    """The directory of other people's data and reference outputs, beside the checkout."""
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip("../shared is absent")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A small finished store of `paper` scenes. Tests must not modify it."""
    return renders.render_store(tmp_path_factory.mktemp("store"), 78, size=32, samples=8)
