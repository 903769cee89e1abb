"""Finds and applies the input masks of `predict`."""

import collections
from pathlib import Path

import numpy as np

from irnet_jax.errors import IRNetError
from irnet_jax.images import GreyImage, list_image_files, load_mask

MASK_SUFFIX = "_mask"


class MaskFiles:
    """The argument `mask`: one file for all images, a directory with a file for each, or None."""

    def __init__(self, location: Path | None) -> None:
        if location and not location.exists():
            raise IRNetError(f"mask {location} does not exist.", parameter="mask")
        self._directory = location if location and location.is_dir() else None
        self.paths = (
            list_image_files(self._directory) if self._directory else [*filter(None, [location])]
        )
        self._paths_by_stem = collections.defaultdict(list)
        for path in self.paths:
            self._paths_by_stem[path.stem.lower()].append(path)

    def exclude_from(self, output_stems: dict[Path, str]) -> dict[Path, str]:
        """Removes the masks that lie among the inputs."""
        mask_paths = {
            path.resolve()
            for path in self.paths
            if not self._directory or path.stem.lower().endswith(MASK_SUFFIX)
        }
        return {
            path: stem for path, stem in output_stems.items() if path.resolve() not in mask_paths
        }

    def apply_to(self, image: GreyImage) -> GreyImage:
        """Makes the pixels outside the image's mask transparent."""
        if not (self.paths or self._directory):
            return image
        is_inside = load_mask(self._find_path(image.path), image.values.shape)
        return image._replace(
            alpha=is_inside * (np.float32(1) if image.alpha is None else image.alpha)
        )

    def _find_path(self, image_path: Path) -> Path:
        if not self._directory:
            return self.paths[0]
        stem = image_path.stem.lower()
        candidates = self._paths_by_stem[stem + MASK_SUFFIX] or [
            path for path in self._paths_by_stem[stem] if not path.samefile(image_path)
        ]
        if len(candidates) != 1:
            raise IRNetError(
                f"{self._directory} must hold one mask for {image_path}, such as "
                f"{image_path.stem}{MASK_SUFFIX}.png; it holds {len(candidates)}."
            )
        return candidates[0]
