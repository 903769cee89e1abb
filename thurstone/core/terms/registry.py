"""The list of model terms."""

from pkgutil import resolve_name

from thurstone.core.arrays import Params
from thurstone.core.terms.base import ScalarTerm, Term
from thurstone.settings import Terms

# To register a term, append its class. The order determines the draws of a given seed.
_TERM_CLASSES = (
    "thurstone.core.terms.tie_threshold:TieThreshold",
    "thurstone.core.terms.position_effect:PositionEffect",
    "thurstone.core.terms.lapse_rate:LapseRate",
    "thurstone.core.terms.stimulus_noise:StimulusNoise",
    "thurstone.core.terms.observer_deviation:ObserverDeviation",
)
TERMS: list[Term] = [resolve_name(path)() for path in _TERM_CLASSES]


def get_enabled_terms(terms: Terms) -> list[Term]:
    """Returns the registered terms that `terms` enables."""
    return [term for term in TERMS if getattr(terms, term.name, term.name in terms.extra)]


def get_terms_of(params: Params) -> list[Term]:
    """Returns the registered terms whose parameter is in `params`."""
    values = params.to_dict()
    return [term for term in TERMS if term.parameter in values]


def get_scalar_terms(terms: Terms) -> list[ScalarTerm]:
    """Returns the enabled terms that have one scalar parameter."""
    return [term for term in get_enabled_terms(terms) if isinstance(term, ScalarTerm)]


def get_extra_term_names() -> list[str]:
    """Returns the valid entries of `Terms.extra`: the terms that have no field of their own."""
    return [term.name for term in TERMS if not hasattr(Terms, term.name)]
