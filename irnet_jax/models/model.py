"""The `Model` record, which every experiment takes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from irnet_jax.errors import IRNetError, check_choice
from irnet_jax.models.network_function import NetworkFunction

ModelFn = Callable[[Any], Any]
OutputScale = Literal["linear", "log10", "interval"]

MAX_COLOR_CHANNELS = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A lightness model. It works under `jit`, `vmap` and `grad` if `function` does.

    Attributes:
        name: The model's name in results. For a network, it identifies the weights.
        function: Maps floating-point luminance to an image of the same shape.
        gives_reflectance: Whether the output is in units of reflectance.
        takes_batches: Whether `function` processes the images of a batch independently. If not,
            experiments pass one image at a time.
        output_scale: "linear" if the output estimates reflectance up to a gain, "log10" if it is
            the logarithm of such an estimate, or "interval" if its zero is arbitrary. Metrics
            that depend on ratios are not computed for "interval".
        max_pixels: Experiments downsample larger images to at most this many pixels.
        label: A short name for figures and table headers. It defaults to `name`.

    Example:
        >>> model = irnet_jax.Model("log", jnp.log10, takes_batches=True, output_scale="log10")
        >>> model(jnp.ones((8, 8))).shape
        (8, 8)
    """

    name: str
    function: ModelFn = dataclasses.field(repr=False)
    gives_reflectance: bool = False
    takes_batches: bool = False
    output_scale: OutputScale = "linear"
    max_pixels: int | None = None
    label: str = ""

    def __post_init__(self) -> None:
        check_choice("output_scale", self.output_scale, get_args(OutputScale))
        object.__setattr__(self, "label", self.label or self.name)

    def __call__(self, luminance: ArrayLike) -> Float[Array, "*batch height width"]:
        """Computes the model's response.

        Args:
            luminance: Linear luminance of shape `[..., height, width]`, in any unit.

        Returns:
            An array of the same shape, in the model's own units.

        Raises:
            IRNetError: `luminance` has fewer than two axes, is empty, or has a colour axis.
        """
        return self.function(_convert_luminance(luminance))

    @property
    def network(self) -> Any:
        """A copy of the NNX module, in evaluation mode. Pass an edited one to `from_network`.

        Raises:
            IRNetError: The model is not a network.
        """
        return self._get_network_function().create_module()

    @property
    def training_size(self) -> int | None:
        """The side in pixels near which a network processes every image, or None."""
        return self.function.size if isinstance(self.function, NetworkFunction) else None

    def compute_activations(
        self, luminance: ArrayLike, names: str | Sequence[str] | None = None
    ) -> dict[str, Array]:
        """Computes the outputs of a network's layers. Works under `jit`, `vmap` and `grad`.

        A layer's name is its path of attributes, as in the weights file: "encoder/0", say. Any
        value that the module passes to `sow` as an `nnx.Intermediate` is included. A layer that is
        called twice, or returns two arrays, has the suffixes ":0" and ":1". "network_input" and
        "network_output" are those of the whole module, at its training size.

        Args:
            luminance: Linear luminance of shape `[..., height, width]`, in any unit.
            names: The activations to compute. By default, all of them.

        Returns:
            The arrays by name, in the shapes that the layers give them. The built-in networks have
            one batch axis first, and channels last.

        Raises:
            IRNetError: The model is not a network, or it has no activation of one of the names.

        Example:
            >>> activations = irnet_jax.load("irnet").compute_activations(np.ones((256, 256)))
            >>> activations["network_output"].shape
            (1, 256, 256)
        """
        function = self._get_network_function()
        images = _convert_luminance(luminance)
        available_names = function.list_activations(images)
        if names is None:
            names = available_names
        selected_names = (names,) if isinstance(names, str) else tuple(names)
        for name in selected_names:
            check_choice("names", name, available_names)
        return function.compute_activations(images, selected_names)

    def _get_network_function(self) -> NetworkFunction:
        if not isinstance(self.function, NetworkFunction):
            raise IRNetError(f"{self.name} is not a network, so it has no module or activations.")
        return self.function


def _convert_luminance(luminance: ArrayLike) -> Array:
    images = jnp.asarray(luminance)
    if images.ndim < 2 or min(images.shape[-2:]) < 1:
        raise IRNetError(
            f"luminance must have shape [..., height, width], got {images.shape}.",
            parameter="luminance",
        )
    if images.ndim > 2 and images.shape[-1] <= MAX_COLOR_CHANNELS < images.shape[-3]:
        raise IRNetError(
            f"luminance must have shape [..., height, width], but the last axis of "
            f"{images.shape} looks like colour. `read_luminance` converts an image file.",
            parameter="luminance",
        )
    float_dtype = jnp.promote_types(images.dtype, jnp.float32)
    return images.astype(float_dtype)
