"""The `irnet` command. It parses, calls the library and prints; JAX is imported on demand."""

import typer

from irnet_jax.cli import (
    accuracy,
    attribution,
    constancy,
    human_comparison,
    illusion_scores,
    observer,
    prediction,
    scenes,
    training,
)
from irnet_jax.cli.reporting import ReportingCommand

app = typer.Typer(
    help="Render scenes, train networks to estimate reflectance, and evaluate any lightness model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    scenes.render,
    scenes.show,
    training.train,
    accuracy.evaluate,
    prediction.predict,
    constancy.thouless,
    illusion_scores.illusions,
    observer.observe,
    human_comparison.compare,
    attribution.explain,
):
    app.command(cls=ReportingCommand)(command)


def main() -> None:
    """Runs the `irnet` command on `sys.argv`."""
    app(prog_name="irnet")
