"""The interface of a model term."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from jaxtyping import Array, ArrayLike, Float

from thurstone.core.arrays import Pairs, Params, Position
from thurstone.settings import Prior


class Predictor(NamedTuple):
    """The input of the link: P(first) = Φ((difference + offset - threshold) * inverse_noise).

    `threshold` is `None` in a model that gives ties no probability.
    """

    difference: Float[Array, " rows"]
    offset: Float[Any, " #rows"] = 0
    inverse_noise: Float[Any, " #rows"] = 1
    threshold: Float[Any, " #rows"] | None = None


class LogProbabilities(NamedTuple):
    """The log-probability of each response. `tie` is `None` without a tie threshold."""

    first: Float[Any, " rows"]
    tie: Float[Any, " rows"] | None
    second: Float[Any, " rows"]


class NormalVariable(NamedTuple):
    """An unconstrained variable with an independent Gaussian prior.

    Attributes:
        curvature: A rough second derivative of the negative log posterior, for preconditioning.
    """

    mean: ArrayLike
    sd: ArrayLike
    curvature: ArrayLike = 1
    shape: tuple[int, ...] = ()


class TermContext(NamedTuple):
    """What a term may know about the problem.

    Attributes:
        total_information: About half the number of trials: the curvature of a global offset.
        mean_weights: The weights that average over the stimuli and ignore padding.
    """

    prior: Prior
    num_stimuli: int
    num_observers: int
    total_information: Float[Any, ""]
    mean_weights: Float[Any, " stimuli"]


class Term(ABC):
    """One optional part of the model: its prior, its parameter and its effect on the likelihood.

    Attributes:
        name: The field of `Terms`, or the entry of `Terms.extra`, that enables the term.
        parameter: The parameter's name in `Params` and in results.
        is_in_jnd: Whether the parameter is a distance on the scale, and so is rescaled with it.
        depends_on_order: Whether rows (a, b) and (b, a) must be kept apart.
        needs_fisher_information: Whether the observed Hessian can be singular, so that
            uncertainty must come from the expected one.
    """

    name: ClassVar[str]
    parameter: ClassVar[str]
    is_in_jnd: ClassVar[bool] = False
    depends_on_order: ClassVar[bool] = False
    needs_fisher_information: ClassVar[bool] = True

    @abstractmethod
    def declare_variables(self, context: TermContext) -> dict[str, NormalVariable]:
        """Declares the unconstrained variables that the term adds to a position."""

    @abstractmethod
    def constrain(self, position: Position, context: TermContext) -> Array:
        """Computes the parameter from the term's variables."""

    def adjust_predictor(self, predictor: Predictor, params: Params, pairs: Pairs) -> Predictor:
        """Applies the term before the link."""
        return predictor

    def adjust_probabilities(self, log_probs: LogProbabilities, params: Params) -> LogProbabilities:
        """Applies the term after the link."""
        return log_probs

    def compute_gain(self, position: Position) -> Array | int:
        """Computes the factor by which the term makes one observer's scale exceed the group's."""
        return 1

    def marginalize(self, value: Array, gain: Array | int) -> Array | None:
        """Converts the parameter from one observer's value to the group's."""
        return value / gain if self.is_in_jnd else value


class ScalarTerm(Term):
    """A term with one scalar parameter, which every result reports with its interval.

    Attributes:
        title: The parameter's label in text and HTML.
        is_positive: Whether bootstrap intervals are computed on the logarithm.
    """

    title: ClassVar[str]
    is_positive: ClassVar[bool] = False
