import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import irnet_jax
from irnet_jax import IRNetError
from irnet_jax.networks.weights import Weights, WeightsInfo, read_weights, serialize_weights

INFO = WeightsInfo("a", "1", "custom", width=4, depth=1, size=32, images_seen=0)
TENSORS = {"kernel": np.linspace(1, 2, 60, dtype=np.float32), "key": np.arange(2, dtype=np.uint32)}
CONTENT = serialize_weights(Weights(TENSORS, INFO))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32, np.int8, np.bool_])
def test_weights_round_trip(dtype, tmp_path):
    tensor = np.arange(6).reshape(2, 3).astype(dtype)
    (tmp_path / "w").write_bytes(serialize_weights(Weights({"kernel": tensor}, INFO)))
    tensors, info = read_weights((tmp_path / "w").as_uri())
    np.testing.assert_array_equal(tensors["kernel"], tensor, strict=True)
    assert info == INFO


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONTENT[:99], "damaged"),
        (CONTENT[:-120] + bytes(120), "checksum"),
        (safetensors.numpy.save(TENSORS), "not an irnet-jax weights file"),
        (CONTENT.replace(b'format_version\\": 1', b'format_version\\": 9'), "Upgrade"),
    ],
    ids=["truncated", "zeroed", "foreign", "newer"],
)
def test_load_refuses_invalid_weights(content, message, tmp_path):
    (tmp_path / "w.safetensors").write_bytes(content)
    with pytest.raises(IRNetError, match=message):
        irnet_jax.load(tmp_path / "w.safetensors")


def test_every_single_bit_flip_is_refused_or_harmless(tmp_path):
    random = np.random.default_rng(0)
    num_refused = 0
    for index in range(len(CONTENT)):
        content = bytearray(CONTENT)
        content[index] ^= 1 << random.integers(8)
        (tmp_path / "w").write_bytes(content)
        try:
            tensors, info = read_weights(tmp_path / "w")
        except IRNetError:
            num_refused += 1
            continue
        assert info == INFO
        np.testing.assert_equal(tensors, TENSORS)
    assert num_refused > 0.9 * len(CONTENT)
