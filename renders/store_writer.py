"""Renders a family's scenes into a store, resuming and repairing it as necessary."""

__lazy_modules__ = ["renders.blender.client"]

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from renders import engines, parts, progress
from renders.blender.client import start_renderer
from renders.errors import RenderError, check_integer
from renders.families import SPLITS, check_seed, draw
from renders.scene import Render, Scene, validate_scene
from renders.store import (
    Address,
    Store,
    create_store,
    delete_shard,
    find_missing_shards,
    verify_shard,
    write_shard,
)
from renders.store_format import MAX_COUNT, MIN_COUNT, Shard, StoreSettings, list_shards
from renders.worker.process import WorkerError

MAX_THREADS = 16
MAX_RAYS_PER_BATCH = 2**25
NUM_CHECKED_SCENES = 3
MAX_RERENDER_ERROR = 0.002
"""The mean relative difference that rounding may cause between two renders of one scene."""

SceneSampler = Callable[[np.random.Generator], Scene]

# A user's function may not be thread-safe.
_sampler_lock = threading.Lock()


def render_store(
    address: Address,
    count: int,
    *,
    size: int = 256,
    engine: str = "jax",
    family: str | SceneSampler = "paper",
    seed: int = 0,
    samples: int | None = None,
    denoise: bool = False,
    part: tuple[int, int] = (1, 1),
    show_progress: bool = False,
) -> Store:
    """Renders scenes into a store. Calling it again resumes, and replaces damaged shards.

    Args:
        address: A new or empty directory, a tensorstore URL, or a store with the same settings.
        count: The number of scenes, in [3, 10,000,000]. They are split 100:5:5 into train,
            validation and test.
        size: The images' side in pixels, in [8, 2048].
        engine: "jax" or "blender".
        family: A scene family, such as "paper", or your own function from a
            `numpy.random.Generator` to a `Scene`. Each scene gets a generator of its own.
        seed: The seed from which the scenes are sampled, in [0, 2³²).
        samples: Sky rays per pixel (JAX) or paths per pixel (Blender), as for `render`.
        denoise: Whether to apply Blender's denoiser to the luminance.
        part: `(i, n)` renders and verifies only every n-th shard, from the i-th. Parts may run
            concurrently, and count from 1 to n or from 0 to n - 1: part 0 is part n.
        show_progress: Whether to report progress on standard error.

    Returns:
        The store. It is complete once every part has run.

    Raises:
        RenderError: An argument is out of range, `address` holds other files or a store with
            other settings, a write fails, or the Blender worker dies.

    Example:
        >>> store = renders.render_store("scenes", 110, size=64)
    """
    check_integer("count", count, MIN_COUNT, MAX_COUNT)
    part_index, num_parts = part
    if num_parts < 1 or not 0 <= part_index <= num_parts:
        raise RenderError(
            f"part must be I of N with 0 <= I <= N and N >= 1, got {part_index} of {num_parts}.",
            parameter="part",
        )
    samples = engines.resolve_samples(engine, size, samples, denoise)
    check_seed(seed)
    if callable(family):
        # If the function is faulty, no store is created.
        _sample_custom_scene(family, "train", seed, 0)
        family_name = f"custom:{getattr(family, '__name__', type(family).__name__)}"
    else:
        engines.check_family(family, engine=engine, size=size)
        family_name = family
    if engine == "blender":
        start_renderer()  # If Blender is unavailable, no store is created.
    settings = StoreSettings(
        int(count), int(size), engine, family_name, int(seed), int(samples), bool(denoise)
    )
    store = create_store(address, settings)

    first_shard_index = (part_index - 1) % num_parts
    shards = list_shards(settings)[first_shard_index::num_parts]
    pending_shards = _find_pending_shards(store, shards, show_progress)
    if callable(family):
        _check_same_scenes(store, family)
    if pending_shards:
        _render_shards(store, family, pending_shards, _count_scenes(shards), show_progress)
    return store


def _find_pending_shards(store: Store, shards: list[Shard], show_progress: bool) -> list[Shard]:
    """Verifies the written shards, deletes damaged ones, and returns those to be rendered."""
    pending_shards = set(find_missing_shards(store))
    written_shards = [shard for shard in shards if shard not in pending_shards]
    total = len(written_shards)
    num_damaged = 0
    with progress.track("Verifying", total, show=show_progress and total > 0) as report_progress:
        for num_verified, shard in enumerate(written_shards, 1):
            if not verify_shard(store, shard):
                delete_shard(store, shard)
                pending_shards.add(shard)
                num_damaged += 1
            report_progress(num_verified, f"{num_verified}/{total} shards, {num_damaged} damaged")
    return [shard for shard in shards if shard in pending_shards]


def _render_shards(
    store: Store, family: str | SceneSampler, shards: list[Shard], total: int, show_progress: bool
) -> None:
    """Renders and writes `shards`. `total` also counts the part's scenes that are complete."""
    num_completed = total - _count_scenes(shards)
    progress_lock = threading.Lock()
    stop_event = threading.Event()
    batch_size = 1 if callable(family) else _choose_batch_size(store.settings)

    with progress.track("Rendering", total, show=show_progress) as report_progress:

        def render_shard(shard: Shard) -> None:
            nonlocal num_completed
            batches = []
            for offset in range(0, len(shard.scene_indices), batch_size):
                if stop_event.is_set():
                    return
                indices = shard.scene_indices[offset : offset + batch_size]
                batches.append(
                    _render_scenes(store.settings, family, shard.split, indices, batch_size)
                )
                with progress_lock:
                    num_completed += len(indices)
                    report_progress(num_completed, f"{num_completed}/{total} scenes")
            images = Render(*map(np.concatenate, zip(*batches, strict=True)))
            write_shard(store, shard, images)

        if store.settings.engine == "jax":
            _run_in_threads(render_shard, shards, stop_event)
        else:
            # Cycles uses every core, and only the main thread is interrupted by Ctrl-C.
            for shard in shards:
                render_shard(shard)


def _run_in_threads(
    function: Callable[[Shard], None], shards: list[Shard], stop_event: threading.Event
) -> None:
    """Calls `function` on each shard, and sets `stop_event` after an error or interruption."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as executor:
        try:
            list(executor.map(function, shards))
        finally:
            stop_event.set()


def _count_scenes(shards: list[Shard]) -> int:
    return sum(len(shard.scene_indices) for shard in shards)


def _choose_batch_size(settings: StoreSettings) -> int:
    if settings.engine == "blender" or jax.default_backend() == "cpu":
        return 1
    rays_per_scene = settings.size**2 * settings.samples
    return max(1, min(settings.scenes_per_shard, MAX_RAYS_PER_BATCH // rays_per_scene))


def _render_scenes(
    settings: StoreSettings, family: str | SceneSampler, split: str, indices: range, batch_size: int
) -> Render:
    """Returns NumPy arrays of shape [len(indices), size, size]."""
    if settings.engine == "blender" or callable(family):
        return Render(
            *(field[None] for field in _render_scene(settings, family, split, indices[0]))
        )
    # The batch is always full, so that a short last one needs no second compilation.
    padded_indices = indices.start + np.arange(batch_size)
    images = engines.render_batch(
        family,
        split,
        settings.seed,
        padded_indices,
        size=settings.size,
        samples=settings.samples,
    )
    return Render(*(np.asarray(field)[: len(indices)] for field in images))


def _render_scene(
    settings: StoreSettings, family: str | SceneSampler, split: str, index: int
) -> Render:
    if callable(family):
        scene = _sample_custom_scene(family, split, settings.seed, index)
    else:
        scene = draw(family, split, settings.seed, index)
    try:
        return engines.render(
            scene,
            engine=settings.engine,
            size=settings.size,
            samples=settings.samples,
            denoise=settings.denoise,
        )
    except WorkerError as error:
        raise WorkerError(
            f"Rendering stopped at {split} scene {index}; the same command resumes it. {error}"
        ) from error


def _sample_custom_scene(sample_scene: SceneSampler, split: str, seed: int, index: int) -> Scene:
    with _sampler_lock:
        scene = sample_scene(np.random.default_rng([seed, SPLITS.index(split), index]))
    try:
        validate_scene(scene)
    except RenderError as error:
        message = f"family gave an invalid {split} scene {index}: {error}"
        raise RenderError(message, parameter="family") from error
    return parts.pad_surfaces(scene)


def _check_same_scenes(store: Store, sample_scene: SceneSampler) -> None:
    """A store records only the function's name, so a few stored scenes are rendered again."""
    missing_shards = set(find_missing_shards(store))
    shards = [shard for shard in list_shards(store.settings) if shard not in missing_shards]
    for split, _, indices in shards[:NUM_CHECKED_SCENES]:
        expected = store.read(split, indices[:1])
        actual = _render_scene(store.settings, sample_scene, split, indices[0])
        for name in ("luminance", "reflectance"):
            stored = getattr(expected, name)[0]
            if np.abs(getattr(actual, name) - stored).mean() > MAX_RERENDER_ERROR * stored.mean():
                raise RenderError(
                    f"{store.address} holds other scenes than family gives now: it has changed, or "
                    "uses random numbers other than its argument's. Use another address.",
                    parameter="family",
                )
