"""The figures in a run directory."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from irnet_jax.training.validation import Preview
from renders.color import normalize_exposure
from renders.contact_sheet import plot_image_rows


def plot_learning_curves(records: Sequence[Mapping[str, float]]) -> Figure:
    """Plots the training loss and the validation error against the number of images seen."""
    figure = Figure(figsize=(9, 3.4), dpi=110, layout="constrained")
    panels = (("loss", "training loss", "-"), ("validation_rms", "validation median RMS", "o-"))
    for axes, (name, label, style) in zip(figure.subplots(1, 2), panels, strict=True):
        points = [(record["images"], record[name]) for record in records if name in record]
        axes.plot(*np.reshape(points, (-1, 2)).T, style, markersize=3)
        axes.set(xlabel="images seen", ylabel=label)
        axes.set(xlim=(0, None), ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.grid(alpha=0.3)
    return figure


def plot_preview(preview: Preview) -> Figure:
    """Plots a row each of luminance, true reflectance and estimated reflectance."""
    rows = {
        "luminance": normalize_exposure(preview.luminance),
        "true reflectance": preview.truth,
        "estimate": preview.estimate,
    }
    return plot_image_rows(rows)
