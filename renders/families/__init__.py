"""Scene families: distributions over scenes, indexed by (split, seed, index)."""

from renders.families.registry import (
    FAMILIES,
    MAX_INDEX,
    SPLITS,
    SceneKey,
    check_seed,
    create_scene_key,
    draw,
)

__all__ = [
    "FAMILIES",
    "MAX_INDEX",
    "SPLITS",
    "SceneKey",
    "check_seed",
    "create_scene_key",
    "draw",
]
