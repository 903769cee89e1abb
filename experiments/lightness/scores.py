"""Errors on the `paper` test scenes, which the JAX engine renders as they are needed."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import irnet_jax
import renders

CHUNK_LENGTH = 32


def iterate_paper_scenes(split: str, count: int, size: int = 256) -> Iterator[renders.Render]:
    """Yields the first `count` scenes of a split with seed 0, in chunks."""
    for start in range(0, count, CHUNK_LENGTH):
        indices = start + np.arange(min(CHUNK_LENGTH, count))
        images = renders.render_batch("paper", split, 0, indices, size=size)
        yield renders.Render(*(np.asarray(field)[: count - start] for field in images))


def score_models(
    models: Mapping[str, irnet_jax.Model], count: int = 5000, size: int = 256
) -> dict[str, Any]:
    """Returns each model's errors with their intervals, and its Thouless experiment, as JSON."""
    chunk_results: dict[str, list[irnet_jax.Evaluation]] = {name: [] for name in models}
    for images in iterate_paper_scenes("test", count, size):
        for name, model in models.items():
            chunk_results[name].append(irnet_jax.evaluate(model, images))
    scores = {}
    for name, results in chunk_results.items():
        errors = {
            metric: np.concatenate([result.errors[metric] for result in results])
            for metric in results[0].errors
        }
        combined = dataclasses.replace(results[0], data="paper scenes (test)", errors=errors)
        constancy = irnet_jax.thouless(models[name], size=size)
        scores[name] = combined.to_dict() | {"thouless": constancy.to_dict()}
    return scores
