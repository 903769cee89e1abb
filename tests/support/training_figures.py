"""Skips a run's figures, which take longer to draw than a tiny network takes to train."""

from unittest import mock

from matplotlib.figure import Figure

from irnet_jax.training import figures


def _create_blank_figure(_):
    return Figure(figsize=(0.1, 0.1))


def use_blank_figures():
    """Returns a context manager, within which a run's figures are blank."""
    return mock.patch.multiple(
        figures, plot_learning_curves=_create_blank_figure, plot_preview=_create_blank_figure
    )
