"""Python 3.12 ignores `__lazy_modules__`, so the packages must also import eagerly."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def test_packages_import_with_lazy_imports_disabled():
    code = """
import sys
sys.set_lazy_imports_filter(lambda *_: False)
import irnet_jax.cli, thurstone.cli
print("irnet_jax.training.loop" in sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.stdout == "True\n", process.stderr
