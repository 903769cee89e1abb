"""The optimisers, and the learning rate's schedule."""

import collections
from typing import Any

import jax.numpy as jnp
import optax

from irnet_jax.networks.state import Tensors
from irnet_jax.training.config import TrainConfig

# Group names determine the order of the optimiser's leaves in checkpoints, and must not change.
_VECTOR_GROUP = "rest"


def compute_lr_multiplier(config: TrainConfig, step: int, progress_fraction: float) -> float:
    """Returns the fraction of the peak learning rate: linear warm-up, plateau, linear decay."""
    warmup_factor = min(1.0, (step + 1) / (config.warmup + 1))
    if not config.cooldown:
        return warmup_factor
    remaining_fraction = max(0.0, 1 - progress_fraction)
    return warmup_factor * min(1.0, remaining_fraction / config.cooldown)


def create_optimizer(config: TrainConfig) -> optax.GradientTransformation:
    """Returns the optimiser at its peak learning rate, for a flat dictionary of parameters."""
    if config.optimizer == "adam":
        penalty = optax.add_decayed_weights(
            config.weight_decay,
            mask=lambda parameters: {name: not name.endswith("bias") for name in parameters},
        )
        return optax.chain(penalty, optax.adam(config.learning_rate))
    matrix_axes = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
    muon = optax.contrib.muon(
        config.learning_rate,
        weight_decay=config.weight_decay,
        consistent_rms=0.2,  # Updates as large as Adam's, so that one learning rate serves both.
        muon_weight_dimension_numbers=lambda groups: {
            group: None if group == _VECTOR_GROUP else matrix_axes for group in groups
        },
    )
    return optax.chain(optax.clip_by_global_norm(1.0), _apply_to_stacks(muon))


def _apply_to_stacks(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """Passes `inner` the kernels as stacks of equal-shaped matrices, and the rest as one vector.

    Muon then compiles and launches a few large operations instead of hundreds of small ones.
    """

    def init_state(parameters: Any) -> Any:
        return inner.init(_stack_tensors(parameters))

    def compute_updates(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        stacks, state = inner.update(_stack_tensors(updates), state, _stack_tensors(params))
        return _unstack_tensors(stacks, updates), state

    return optax.GradientTransformation(init_state, compute_updates)


def _group_by_shape(tensors: Tensors) -> dict[str, list[str]]:
    groups = collections.defaultdict(list)
    for name, tensor in sorted(tensors.items()):
        num_columns = tensor.shape[-1] if tensor.ndim > 1 else 1
        num_rows = tensor.size // num_columns
        is_matrix = min(num_rows, num_columns) > 1
        groups[f"matrix{num_rows}x{num_columns}" if is_matrix else _VECTOR_GROUP].append(name)
    return groups


def _stack_tensors(tensors: Tensors) -> Tensors:
    stacks = {}
    for group, names in _group_by_shape(tensors).items():
        members = [tensors[name] for name in names]
        if group == _VECTOR_GROUP:
            stacks[group] = jnp.concatenate([member.ravel() for member in members])
        else:
            stacks[group] = jnp.stack([member.reshape(-1, member.shape[-1]) for member in members])
    return stacks


def _unstack_tensors(stacks: Any, template: Tensors) -> Tensors:
    tensors = {}
    for group, names in _group_by_shape(template).items():
        values = stacks[group].ravel()
        start = 0
        for name in names:
            stop = start + template[name].size
            tensors[name] = values[start:stop].reshape(template[name].shape)
            start = stop
    return tensors
