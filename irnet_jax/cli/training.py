"""`irnet train`, with a flag for every field of `TrainConfig`."""

__lazy_modules__ = ["irnet_jax.training.loop", "jax"]

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import jax
import typer

from irnet_jax import runtime
from irnet_jax.training.config import PRESETS, TrainConfig, configure
from irnet_jax.training.loop import train as run_training


def _create_flag(field: dataclasses.Field[Any]) -> inspect.Parameter:
    values = {name: preset.get(field.name, field.default) for name, preset in PRESETS.items()}
    if len(set(values.values())) == 1:
        values = {"default": field.default}
    defaults = "; ".join(f"{name}: {value}" for name, value in values.items() if value is not None)
    description = field.metadata["help"] + (f"  [{defaults}]" if defaults else "")
    field_type: Any = field.type
    annotation = Annotated[field_type | None, typer.Option(help=description, case_sensitive=False)]
    keyword_only = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(field.name, keyword_only, default=None, annotation=annotation)


def _add_setting_flags(command: Any) -> Callable[..., None]:
    """Replaces `**settings` in the signature that Typer reads by a flag per setting."""
    *parameters, _ = inspect.signature(command).parameters.values()
    parameters += map(_create_flag, dataclasses.fields(TrainConfig))
    command.__signature__ = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


@_add_setting_flags
def train(
    run: Annotated[str, typer.Argument(help="The run directory, or a gs:// or s3:// URL.")],
    preset: Annotated[
        str | None, typer.Option(help=f"The recipe: {', '.join(PRESETS)} (default: compact).")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="A TOML file of settings. Flags override it.")
    ] = None,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Join the hosts of a Slurm, MPI or TPU job.")
    ] = False,
    coordinator: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Join other hosts at this address.")
    ] = None,
    processes: Annotated[
        int | None, typer.Option(min=1, help="With --coordinator: the number of processes.")
    ] = None,
    process_id: Annotated[
        int | None, typer.Option(min=0, help="With --coordinator: this process's index, from 0.")
    ] = None,
    **settings: Any,
) -> None:
    """Train a network to estimate reflectance. Run the same command again to resume."""
    resolved = configure(preset, config, **settings)
    runtime.keep_freed_memory()
    runtime.initialize_distributed(
        distributed=distributed, coordinator=coordinator, processes=processes, process_id=process_id
    )
    runtime.enable_compilation_cache()
    records = run_training(run, resolved, show_progress=True)
    if jax.process_index() == 0:
        print(f"{run}: {_format_record(records[-1])}. See curves.png and samples.png there.")


def _format_record(record: Mapping[str, float]) -> str:
    text = f"{record['step']:,} steps, {record['images']:,} images, {record['seconds']:.0f} s"
    if "validation_rms" in record:
        text += f", validation median RMS {record['validation_rms']:.4f}"
    return text
