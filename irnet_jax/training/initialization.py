"""The network, state and manifest with which a new or resumed run begins."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from flax import nnx
from jax.sharding import NamedSharding

from irnet_jax.errors import IRNetError
from irnet_jax.networks import weights
from irnet_jax.networks.checksum import compute_checksum
from irnet_jax.networks.registry import ARCHITECTURES, NetworkFactory, NetworkSpec, create_network
from irnet_jax.plugins import import_callable
from irnet_jax.training.checkpoints import Checkpoint, Checkpoints
from irnet_jax.training.config import NETWORK_FIELDS, TrainConfig
from irnet_jax.training.manifest import (
    Manifest,
    SourceSettings,
    create_manifest,
    find_changed_settings,
)
from irnet_jax.training.run_directory import RunDirectory
from irnet_jax.training.step import init_state


class RunStart(NamedTuple):
    """A run's resolved settings, module and manifest, and the checkpoint that it starts from."""

    config: TrainConfig
    network: nnx.Module
    manifest: Manifest
    checkpoint: Checkpoint


def resolve_network(config: TrainConfig, defaults: Mapping[str, Any]) -> TrainConfig:
    """Replaces each None in `NETWORK_FIELDS` by its value in `defaults`, or by its default."""
    resolved = {
        name: getattr(config, name) or defaults.get(name) or getattr(TrainConfig, name)
        for name in NETWORK_FIELDS
    }
    return dataclasses.replace(config, **resolved)


def get_network_spec(config: TrainConfig) -> NetworkSpec:
    """Returns the architecture of a resolved `config`."""
    return NetworkSpec(*(getattr(config, name) for name in NETWORK_FIELDS))


def build_network(config: TrainConfig, factory: NetworkFactory | None = None) -> nnx.Module:
    """Creates the network of a resolved `config`, with random weights."""
    key = jax.random.key(np.uint32(config.seed))
    spec = get_network_spec(config)
    if factory is None and spec.network in ARCHITECTURES:
        is_accelerator = jax.default_backend() != "cpu"
        is_half = config.precision == "bfloat16" or (config.precision == "auto" and is_accelerator)
        return create_network(spec, key, jnp.bfloat16 if is_half else jnp.float32)
    return (factory or import_callable(spec.network))(rngs=nnx.Rngs(key))


def create_new_run(
    config: TrainConfig,
    factory: NetworkFactory | None,
    stores: Mapping[str, SourceSettings],
    sharding: NamedSharding,
) -> RunStart:
    """Starts at step 0, from random weights or those of `config.init`."""
    initial = weights.read_weights(config.init) if config.init else None
    is_built_in = initial and initial.info.network in ARCHITECTURES
    config = resolve_network(config, vars(initial.info) if initial and is_built_in else {})
    if config.precision != "auto" and (factory or config.network not in ARCHITECTURES):
        message = "precision applies only to built-in networks; set the dtype in your module."
        raise IRNetError(message, parameter="precision")
    network = build_network(config, factory)
    manifest = msgspec.structs.replace(create_manifest(config, stores), initial_images_seen=0)
    if initial:
        network = weights.load_weights_into(network, initial, strict=False)
        manifest = msgspec.structs.replace(
            manifest,
            initial_images_seen=initial.info.images_seen,
            init_checksum=compute_checksum(initial.tensors, None),
        )
    state = _create_state(network, config, sharding)
    return RunStart(config, network, manifest, Checkpoint(state, []))


def resume_run(
    config: TrainConfig,
    factory: NetworkFactory | None,
    stores: Mapping[str, SourceSettings],
    sharding: NamedSharding,
    *,
    directory: RunDirectory,
    stored: Manifest,
    checkpoints: Checkpoints,
) -> RunStart:
    """Continues from the newest intact checkpoint, if the settings are those of `stored`."""
    config = resolve_network(config, stored.config)
    requested = create_manifest(config, stores)
    _check_same_settings(directory, stored, requested)
    if not checkpoints.list_steps():
        if (directory.path / weights.FILE_NAME).exists():
            raise IRNetError(
                f"{directory.location} has trained weights but no checkpoint, so it cannot resume. "
                "Start a new run with this one as init.",
                parameter="init",
            )
        return create_new_run(config, factory, stores, sharding)

    network = build_network(config, factory)
    checkpoint = checkpoints.restore_latest(_create_state(network, config, sharding))
    initial_images_seen = stored.initial_images_seen
    if initial_images_seen is None:
        initial_images_seen = _infer_initial_images_seen(config, directory, checkpoint, checkpoints)
    manifest = msgspec.structs.replace(
        requested, initial_images_seen=initial_images_seen, init_checksum=stored.init_checksum
    )
    return RunStart(config, network, manifest, checkpoint)


def _create_state(network: nnx.Module, config: TrainConfig, sharding: NamedSharding) -> Any:
    return jax.device_put(jax.device_get(init_state(network, config)), sharding)


def _check_same_settings(directory: RunDirectory, stored: Manifest, requested: Manifest) -> None:
    changes = find_changed_settings(stored, requested)
    stored_init, requested_init = stored.config.get("init"), requested.config["init"]
    if requested_init != stored_init and not _is_same_weights(requested_init, stored.init_checksum):
        changes["init"] = (stored_init, requested_init)
    if changes:
        described = ", ".join(f"{name} {old} (not {new})" for name, (old, new) in changes.items())
        raise IRNetError(
            f"{directory.location} was started with {described}. Resume it with those settings, or "
            "start a new run with this one as its initial weights.",
            parameter=tuple(changes),
        )


def _is_same_weights(model: str | None, checksum: str | None) -> bool:
    if model is None or checksum is None:
        return False
    return compute_checksum(weights.read_weights(model).tensors, None) == checksum


def _infer_initial_images_seen(
    config: TrainConfig, directory: RunDirectory, checkpoint: Checkpoint, checkpoints: Checkpoints
) -> int:
    """Recovers the count from the run's weights, for a manifest that does not store it."""
    if not config.init:
        return 0
    if not (directory.path / weights.FILE_NAME).exists():
        return weights.read_weights(config.init).info.images_seen
    tensors, info = weights.read_weights(directory.path)
    parameters = checkpoint.state.parameters
    is_current = all(np.array_equal(tensors[name], parameters[name]) for name in parameters)
    # The weights file is written after its checkpoint, so a kill can leave the previous one's.
    steps = checkpoints.list_steps()
    return info.images_seen - config.batch * (steps[0] if is_current else steps[-1])
