import subprocess
import sys

import pytest

SCRIPT = """
import sys
import thurstone.cli
assert not {"jax", "numpy", "pandas"} & set(sys.modules)

import jax
config_before = dict(jax.config.values)
for name in thurstone.__all__:
    getattr(thurstone, name)
assert all(jax.config.values[name] == value for name, value in config_before.items())
assert not {"blackjax", "xarray"} & set(sys.modules)
"""


@pytest.mark.slow
def test_imports_are_lazy_and_change_no_jax_setting():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
