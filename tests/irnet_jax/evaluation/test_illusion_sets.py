import numpy as np
import pytest

from irnet_jax.errors import IRNetError
from irnet_jax.evaluation import illusion_sets
from renders.worker.process import WorkerError

load_uncached = illusion_sets.load_illusion_set.__wrapped__


@pytest.mark.blender
def test_displays_are_cached_and_a_damaged_cache_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(illusion_sets, "get_cache_directory", lambda: tmp_path)
    illusions = load_uncached("murray2020")
    assert len(illusions) == 12
    for illusion in illusions:
        assert illusion.luminance.dtype == np.float32
        lighter = illusion.luminance[illusion.lighter]
        darker = illusion.luminance[illusion.darker]
        assert lighter.mean() == pytest.approx(darker.mean())

    monkeypatch.setenv("IRNET_WORKER_PYTHON", str(tmp_path / "absent"))
    np.testing.assert_equal(load_uncached("murray2020"), illusions)

    (cache_path,) = tmp_path.glob("illusions/*")
    content = bytearray(cache_path.read_bytes())
    content[len(content) // 2] ^= 1
    cache_path.write_bytes(content)
    with pytest.raises(WorkerError):  # It tries to draw them again.
        load_uncached("murray2020")


def test_unknown_set_is_refused():
    with pytest.raises(IRNetError, match="murray2020 or RHS2007"):
        load_uncached("other")
