"""Figures that show batches of linear images as a grid."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from renders.color import DISPLAY_GAMMA, Images, encode_gamma, normalize_exposure
from renders.scene import GeometryRender, Render

PANEL_INCHES = 2
MARGIN_INCHES = 0.3


def plot_image_rows(rows: Mapping[str, Images], *, titles: Sequence[str] = ()) -> Figure:
    """Plots one labelled row per entry of `rows`, and one column per scene. 1 is white."""
    num_rows = len(rows)
    num_columns = len(next(iter(rows.values())))
    width = PANEL_INCHES * num_columns + MARGIN_INCHES
    height = PANEL_INCHES * num_rows + MARGIN_INCHES
    figure = Figure(figsize=(width, height), dpi=128, layout="compressed")
    grid = figure.subplots(num_rows, num_columns, squeeze=False)
    for row_axes, (label, images) in zip(grid, rows.items(), strict=True):
        row_axes[0].set_ylabel(label, parse_math=False)
        for axes, image in zip(row_axes, images, strict=True):
            axes.imshow(encode_gamma(image), cmap="gray", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[])
    for axes, title in zip(grid[0], titles, strict=False):
        axes.set_title(title, fontsize="medium", parse_math=False)
    return figure


def plot_contact_sheet(
    images: Render, *, geometry: GeometryRender | None = None, titles: Sequence[str] = ()
) -> Figure:
    """Plots luminance, reflectance and shading (their ratio), and any depth and normals."""
    luminance = np.asarray(images.luminance)
    reflectance = np.asarray(images.reflectance)
    shading = np.divide(luminance, reflectance, out=np.zeros_like(luminance), where=reflectance > 0)
    rows = {
        "luminance": normalize_exposure(luminance),
        "reflectance": reflectance,
        "shading": normalize_exposure(shading),
    }
    if geometry is not None:
        depth = np.asarray(geometry.depth)
        disparity = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
        rows["inverse depth"] = normalize_exposure(disparity) ** DISPLAY_GAMMA
        rows["normals (x, y, z as RGB)"] = (0.5 + 0.5 * geometry.normals).clip(0) ** DISPLAY_GAMMA
    return plot_image_rows(rows, titles=titles)
