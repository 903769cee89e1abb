"""The files that users and `load` read. All of them follow from the latest checkpoint."""

import os

from irnet_jax.networks import weights
from irnet_jax.training import figures
from irnet_jax.training.checkpoints import Checkpoint
from irnet_jax.training.initialization import RunStart, get_network_spec
from irnet_jax.training.run_directory import RunDirectory
from irnet_jax.training.validation import Preview
from irnet_jax.version import VERSION


def write_artifacts(
    directory: RunDirectory,
    start: RunStart,
    checkpoint: Checkpoint,
    image_size: int,
    preview: Preview | None,
) -> None:
    """Writes the weights file and, given a `preview`, the figures."""
    if not directory.is_first_host:
        return
    state = checkpoint.state
    step = int(state.step)
    info = weights.WeightsInfo(
        name=os.path.basename(directory.location),
        version=f"step {step} (irnet-jax {VERSION})",
        size=image_size,
        images_seen=(start.manifest.initial_images_seen or 0) + step * start.config.batch,
        **vars(get_network_spec(start.config)),
    )
    content = weights.serialize_weights(weights.Weights(state.parameters | state.buffers, info))
    directory.write_file(weights.FILE_NAME, content)
    if preview:
        directory.write_figure("curves.png", figures.plot_learning_curves(checkpoint.records))
        directory.write_figure("samples.png", figures.plot_preview(preview))
