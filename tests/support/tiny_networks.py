"""Users' networks that compile quickly. Subprocesses import them as `tiny_networks:NAME`."""

from flax import nnx


class Tiny(nnx.Module):
    """Has both kinds of buffer: batch statistics and a PRNG key."""

    def __init__(self, *, rngs):
        self.conv = nnx.Conv(1, 1, (3, 3), rngs=rngs)
        self.norm = nnx.BatchNorm(1, momentum=0.5, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)

    def __call__(self, luminance):
        return self.norm(self.conv(self.dropout(luminance[..., None])))[..., 0]


class Masked(nnx.Module):
    """Excludes padding from its batch statistics, and has a matrix for Muon."""

    def __init__(self, *, rngs):
        self.conv = nnx.Conv(1, 2, (3, 3), use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(2, momentum=0.5, rngs=rngs)

    def __call__(self, luminance, mask=None):
        mask = None if mask is None else mask[:, None, None, None]
        features = self.norm(self.conv(luminance[..., None]), mask=mask)
        return nnx.sigmoid(features).mean(-1)
