"""Networks: NNX modules from luminance `[batch, height, width]` to reflectance of that shape."""

__lazy_modules__ = [
    "irnet_jax.networks.compact",
    "irnet_jax.networks.filling",
    "irnet_jax.networks.paper",
    "irnet_jax.networks.unet",
]

from irnet_jax.networks.compact import CompactNet
from irnet_jax.networks.filling import FillingNet
from irnet_jax.networks.paper import IRNet
from irnet_jax.networks.unet import UNet

__all__ = ["CompactNet", "FillingNet", "IRNet", "UNet"]
