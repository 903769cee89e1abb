"""The likelihood that every point fit, resample, posterior and simulation uses."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from thurstone.core.arrays import Pairs, Params, compute_pair_differences, split_ties
from thurstone.core.links import LINKS
from thurstone.core.terms.base import LogProbabilities, Predictor
from thurstone.core.terms.registry import get_terms_of
from thurstone.settings import Link


def _apply_link(predictor: Predictor, link: Link) -> LogProbabilities:
    link_fn = LINKS[link]
    difference = predictor.difference + predictor.offset
    if predictor.threshold is None:
        first, second = link_fn(difference * predictor.inverse_noise)
        return LogProbabilities(first, None, second)

    first, not_first = link_fn((difference - predictor.threshold) * predictor.inverse_noise)
    not_second, second = link_fn((difference + predictor.threshold) * predictor.inverse_noise)
    # Subtract in the smaller tail, where the logarithms keep their precision.
    tail_with_ties = jnp.where(difference > 0, not_first, not_second)
    tail_without_ties = jnp.where(difference > 0, second, first)
    epsilon = jnp.finfo(tail_with_ties.dtype).eps
    log_ratio = jnp.maximum(tail_with_ties - tail_without_ties, epsilon)
    tie = tail_with_ties + jnp.log(-jnp.expm1(-log_ratio))
    return LogProbabilities(first, tie, second)


def _compute_log_probabilities(params: Params, pairs: Pairs, link: Link) -> LogProbabilities:
    differences = compute_pair_differences(params.scale, pairs)
    return compute_log_probabilities_at(differences, params, pairs, link)


def compute_log_probabilities_at(
    differences: Float[Array, " rows"], params: Params, pairs: Pairs, link: Link
) -> LogProbabilities:
    """Applies the terms and the link to `differences`, in place of those of `params.scale`."""
    terms = get_terms_of(params)
    predictor = Predictor(differences)
    for term in terms:
        predictor = term.adjust_predictor(predictor, params, pairs)
    log_probs = _apply_link(predictor, link)
    for term in terms:
        log_probs = term.adjust_probabilities(log_probs, params)
    return log_probs


def compute_row_log_likelihood(log_probs: LogProbabilities, pairs: Pairs) -> Float[Array, " rows"]:
    """Weights log-probabilities by counts. Without `log_probs.tie`, a tie is two half wins."""
    first, tie, second = log_probs
    if tie is None:
        first_wins, second_wins = split_ties(pairs)
        return first_wins * first + second_wins * second
    return pairs.first_wins * first + pairs.ties * tie + pairs.second_wins * second


def compute_row_log_likelihood_at(
    differences: Float[Array, " rows"], params: Params, pairs: Pairs, link: Link
) -> Float[Array, " rows"]:
    """Computes each row's log-likelihood with `differences` in place of those of `params.scale`."""
    log_probs = compute_log_probabilities_at(differences, params, pairs, link)
    return compute_row_log_likelihood(log_probs, pairs)


def probabilities(params: Params, pairs: Pairs, *, link: Link = "probit") -> Float[Array, "rows 3"]:
    """Computes the probability of each response to each pair (Thurstone 1927).

    With d = s_first - s_second + δ and w = √((σ_first² + σ_second²)/2), the first is chosen with
    probability Φ((d - τ)/w) and the second with Φ((-d - τ)/w). A tie has the remainder.

    Args:
        params: The parameters, in JNDs.
        pairs: The design. Its counts are not used.
        link: `probit` or `logit`. Under both, a difference of 1 JND is chosen in 84% of trials.

    Returns:
        Per row, the probabilities that the first wins, of a tie, and that the second wins.

    Example:
        >>> core.probabilities(core.Params(jnp.array([1.0, 0.0])), pairs)[0]  # 0.84, 0, 0.16
    """
    first, tie, second = _compute_log_probabilities(params, pairs, link)
    if tie is None:
        tie = jnp.full_like(first, -jnp.inf)
    return jnp.exp(jnp.stack([first, tie, second], axis=-1))


def log_likelihood(params: Params, pairs: Pairs, *, link: Link = "probit") -> Float[Array, ""]:
    """Computes the sum of count × log-probability, without binomial coefficients.

    Args:
        params: The parameters, in JNDs. Without a tie threshold, a tie counts as half a win for
            each side.
        pairs: The responses.
        link: `probit` or `logit`.

    Returns:
        The log-likelihood in nats. Higher is better.

    Example:
        >>> gradient = jax.grad(core.log_likelihood)(core.Params(jnp.zeros(2)), pairs)
    """
    log_probs = _compute_log_probabilities(params, pairs, link)
    return compute_row_log_likelihood(log_probs, pairs).sum()


def simulate(key: PRNGKeyArray, params: Params, pairs: Pairs, *, link: Link = "probit") -> Pairs:
    """Draws new responses from the model.

    Args:
        key: The random key.
        params: The parameters, in JNDs.
        pairs: The design. Only each row's total number of trials is used.
        link: `probit` or `logit`.

    Returns:
        `pairs` with simulated counts.

    Example:
        >>> simulated = core.simulate(jax.random.key(0), core.Params(jnp.zeros(2)), pairs)
    """
    first, tie, second = probabilities(params, pairs, link=link).T
    dtype = first.dtype
    trials = pairs.trials.astype(dtype)
    tie_key, win_key = jax.random.split(key)
    ties = jnp.zeros_like(trials)
    if params.tie_threshold is not None:
        ties = jax.random.binomial(tie_key, trials, tie, dtype=dtype)
    decided = trials - ties
    first_wins = jax.random.binomial(win_key, decided, first / (first + second), dtype=dtype)
    return pairs._replace(first_wins=first_wins, ties=ties, second_wins=decided - first_wins)
