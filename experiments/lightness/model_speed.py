"""CPU-seconds per image for each compiled model, at the usual size and at ten times the pixels.

python -m experiments.lightness.model_speed
"""

import time

import jax

import irnet_jax
from experiments.lightness.scores import iterate_paper_scenes
from irnet_jax.models.classical import CLASSICAL_MODELS
from irnet_jax.networks.weights import PRETRAINED_NAMES

NUM_REPEATS = 3


def measure_seconds_per_image(model: irnet_jax.Model, images: jax.typing.ArrayLike) -> float:
    """Returns the mean CPU time per image, after one call to compile."""
    num_images = len(model(images).block_until_ready())
    start_time = time.process_time()
    for _ in range(NUM_REPEATS):
        model(images).block_until_ready()
    return (time.process_time() - start_time) / (NUM_REPEATS * num_images)


def main() -> None:
    """Prints a line per model."""
    irnet_jax.keep_freed_memory()
    usual_images = next(iterate_paper_scenes("validation", 4)).luminance
    large_images = jax.image.resize(usual_images[:1], (1, 810, 810), "linear")
    print(f"{'':12}256x256  810x810")
    for name in (*PRETRAINED_NAMES, *CLASSICAL_MODELS):
        model = irnet_jax.load(name)
        usual_seconds = measure_seconds_per_image(model, usual_images)
        large_seconds = measure_seconds_per_image(model, large_images)
        print(f"{name:12}{usual_seconds:<9.4f}{large_seconds:.4f}", flush=True)


if __name__ == "__main__":
    main()
