"""Networks that estimate reflectance, classical lightness models, and experiments for both.

Example:
    >>> model = irnet_jax.load("irnet")
    >>> reflectance = model(irnet_jax.read_luminance("photo.jpg").luminance)
    >>> print(irnet_jax.thouless(model))
"""

__lazy_modules__ = [
    "irnet_jax",
    "irnet_jax.errors",
    "irnet_jax.evaluation.accuracy",
    "irnet_jax.evaluation.attribution",
    "irnet_jax.evaluation.constancy",
    "irnet_jax.evaluation.constancy_sample",
    "irnet_jax.evaluation.human_comparison",
    "irnet_jax.evaluation.illusion_scores",
    "irnet_jax.evaluation.illusion_sets",
    "irnet_jax.evaluation.observer",
    "irnet_jax.evaluation.prediction",
    "irnet_jax.images",
    "irnet_jax.models.loading",
    "irnet_jax.models.model",
    "irnet_jax.networks",
    "irnet_jax.runtime",
    "irnet_jax.training.config",
    "irnet_jax.training.loop",
    "irnet_jax.training.loss",
    "irnet_jax.training.step",
]

from irnet_jax import metrics, plots
from irnet_jax.errors import IRNetError, TrainingStopped
from irnet_jax.evaluation.accuracy import Evaluation, evaluate
from irnet_jax.evaluation.attribution import Explanation, explain
from irnet_jax.evaluation.constancy import Constancy, thouless
from irnet_jax.evaluation.constancy_sample import ConstancySample, sample_constancy
from irnet_jax.evaluation.human_comparison import HumanComparison, compare
from irnet_jax.evaluation.illusion_scores import IllusionResults, illusions
from irnet_jax.evaluation.illusion_sets import Illusion
from irnet_jax.evaluation.observer import Observation, observe
from irnet_jax.evaluation.prediction import Prediction, predict_files
from irnet_jax.images import LuminanceImage, read_luminance
from irnet_jax.models.loading import from_network, load
from irnet_jax.models.model import Model
from irnet_jax.networks import CompactNet, FillingNet, IRNet, UNet
from irnet_jax.runtime import keep_freed_memory
from irnet_jax.training.config import TrainConfig, configure
from irnet_jax.training.loop import train
from irnet_jax.training.loss import reflectance_loss
from irnet_jax.training.step import TrainState, init_state, make_step
from irnet_jax.version import VERSION

__version__ = VERSION

__all__ = [
    "CompactNet",
    "Constancy",
    "ConstancySample",
    "Evaluation",
    "Explanation",
    "FillingNet",
    "HumanComparison",
    "IRNet",
    "IRNetError",
    "Illusion",
    "IllusionResults",
    "LuminanceImage",
    "Model",
    "Observation",
    "Prediction",
    "TrainConfig",
    "TrainState",
    "TrainingStopped",
    "UNet",
    "compare",
    "configure",
    "evaluate",
    "explain",
    "from_network",
    "illusions",
    "init_state",
    "keep_freed_memory",
    "load",
    "make_step",
    "metrics",
    "observe",
    "plots",
    "predict_files",
    "read_luminance",
    "reflectance_loss",
    "sample_constancy",
    "thouless",
    "train",
]
