"""How much the shared shapes of `irnet predict` change a network's output and its error.

    python -m experiments.lightness.shared_shapes [MODEL]

The images are central crops of 16 `paper` test scenes of 512 × 512 pixels.
"""

import sys

import numpy as np

import irnet_jax
import renders
from irnet_jax.models.batching import apply_model
from irnet_jax.models.loading import share_shapes

SIZE = 512
NUM_SCENES = 16
CROP_SHAPES = {"4:3": (384, 512), "2:3": (512, 342), "16:9": (288, 512)}


def main(name: str = "irnet") -> None:
    """Prints a Markdown row per aspect ratio, with means over scenes."""
    model = irnet_jax.load(name)
    images = renders.render_batch("paper", "test", 0, range(NUM_SCENES), size=SIZE)
    print("| Aspect ratio | RMS change of reflectance | RMS error, exact | RMS error, shared |")
    for label, shape in CROP_SHAPES.items():
        rows, columns = (slice((SIZE - side) // 2, (SIZE + side) // 2) for side in shape)
        luminance = np.asarray(images.luminance)[:, rows, columns]
        truth = np.asarray(images.reflectance)[:, rows, columns]
        exact, shared = (
            apply_model(variant, luminance, max_batch_size=1)
            for variant in (model, share_shapes(model))
        )
        pairs = ((shared, exact), (exact, truth), (shared, truth))
        errors = [np.sqrt(np.square(a - b).mean((1, 2), where=truth > 0)).mean() for a, b in pairs]
        print(f"| {label} |", *(f"{error:.3f} |" for error in errors), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
