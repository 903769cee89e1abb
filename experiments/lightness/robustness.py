"""Measures a network's error on Blender renders, unfamiliar scenes, other sizes and a small lamp.

    python -m experiments.lightness.robustness results/held_out [--model irnet]

About six CPU-minutes once `held_out` has rendered its scenes.
"""

from pathlib import Path

import numpy as np
import typer

import irnet_jax
import renders
from experiments.lightness.held_out import SETS, load_held_out_set
from irnet_jax.evaluation.probe_stimuli import CONDITIONS
from irnet_jax.training.figures import plot_preview
from irnet_jax.training.validation import Preview

NUM_RESAMPLES = 10_000
LAMP_GAIN = 1e5
LAMP_PIXELS = np.s_[:, 20:24, 20:24]


def _print_errors(title: str, result: irnet_jax.Evaluation) -> None:
    cells = [
        "{:.4f} [{:.4f}, {:.4f}]".format(result.median(metric), *result.interval(metric) or ())
        for metric in ("rms", "rms_affine")
    ]
    print(f"{title:32}{result.num_images:<6}{'  '.join(cells)}", flush=True)


def _print_change(title: str, result: irnet_jax.Evaluation, baseline: irnet_jax.Evaluation) -> None:
    """Prints the relative change in the median and mean RMS, with intervals over scenes."""
    errors, baseline_errors = result.errors["rms"], baseline.errors["rms"]
    indices = np.random.default_rng(0).integers(len(errors), size=(NUM_RESAMPLES, len(errors)))
    for average in (np.median, np.mean):
        change = average(errors) / average(baseline_errors) - 1
        resampled = average(errors[indices], axis=1) / average(baseline_errors[indices], axis=1) - 1
        low, high = np.quantile(resampled, [0.025, 0.975])
        print(f"  {title}, change in {average.__name__}: {change:+.1%} [{low:+.1%}, {high:+.1%}]")


def _add_lamp(scenes: renders.Render) -> renders.Render:
    """Sets 4×4 pixels to `LAMP_GAIN` times the mean luminance, and excludes them from scoring."""
    luminance, reflectance = np.array(scenes.luminance), np.array(scenes.reflectance)
    luminance[LAMP_PIXELS] = LAMP_GAIN * luminance.mean((1, 2), keepdims=True)
    reflectance[LAMP_PIXELS] = 0
    return scenes._replace(luminance=luminance, reflectance=reflectance)


def _report_blender_sets(model: irnet_jax.Model, directory: Path) -> None:
    sets = {name: load_held_out_set(directory, name) for name in SETS}
    results = {name: irnet_jax.evaluate(model, scenes) for name, scenes in sets.items()}
    for name, result in results.items():
        _print_errors(f"Blender, {name}", result)
    for name in ("noisy", "denoised"):
        _print_change(name, results[name], results["converged"])
    lamp_result = irnet_jax.evaluate(model, _add_lamp(sets["converged"]))
    _print_change("lamp", lamp_result, results["converged"])

    scenes = sets["unfamiliar"]
    _print_errors("  unfamiliar, luminance itself", irnet_jax.evaluate("luminance", scenes))
    luminance = scenes.luminance[:6]
    preview = Preview(luminance, scenes.reflectance[:6], np.asarray(model(luminance)))
    plot_preview(preview).savefig(directory / "unfamiliar.png")


def main(directory: Path, model: str = "irnet") -> None:
    """Prints median errors and Thouless ratios, and plots some of the unfamiliar scenes."""
    network = irnet_jax.load(model)
    print(f"{network.name}\n{'scenes':32}count RMS{'':23}after an affine fit")
    _report_blender_sets(network, directory)
    num_scenes, _ = SETS["converged"]
    for size in (64, 128, 256, 512):
        scenes = renders.render_batch("paper", "test", 0, range(num_scenes), size=size)
        _print_errors(f"JAX, {size} pixels", irnet_jax.evaluate(network, scenes))
    for engine, condition in [("blender", "normal"), *(("jax", name) for name in CONDITIONS)]:
        ratios = irnet_jax.thouless(network, engine=engine, condition=condition).ratios
        print(f"Thouless, {engine}, {condition}:", *(f"{ratio:.2f}" for ratio in ratios.values()))


if __name__ == "__main__":
    typer.run(main)
