import numpy as np
import pytest

from irnet_jax.evaluation.probe_stimuli import render_probe_components

WALL_ID = 3
WALL_REFLECTANCE = 0.55


@pytest.fixture(scope="session")
def create_discounting_model():
    """Creates a model that divides a 64-pixel probe image by a power of its true shading."""

    def create_model(exponent, engine="jax"):
        probe = render_probe_components(engine, 64)
        is_wall = probe.ids == WALL_ID

        def discount_shading(luminance):
            luminance = np.asarray(luminance)
            wall_shading = luminance[is_wall].mean() / WALL_REFLECTANCE
            sun_lux = (wall_shading - probe.sky[is_wall].mean()) / probe.sun[is_wall].mean()
            return luminance / (probe.sky + sun_lux * probe.sun) ** exponent

        return discount_shading

    return create_model
