"""Model formulas as lists of terms.

formulaic parses the formula, and nothing else: it never sees the data, and none of its factors is
evaluated. A factor is either a variable's name, which is only ever a dictionary key, or one of
`FUNCTIONS` of such a name. So neither a formula, a column's name nor its contents can run as code.
"""

import re
from importlib import import_module
from typing import NamedTuple

from thurstone.errors import InputError, Parameter

FUNCTIONS = ("C", "center", "scale", "log", "log2", "log10", "sqrt", "square")
MAX_FORMULA_LENGTH = 2_000
MAX_TERMS = 100

# Each product doubles the number of terms, and a power raises it to that power.
_MAX_PRODUCTS = 10
_UNSUPPORTED_POWER = re.compile(r"(?:\*\*|\^)(?!\s*[23]\s*(?:$|[-+]))")
_QUOTED_NAME = re.compile(r"`[^`]*`")
_FUNCTION_CALL = re.compile(r"(\w+)\((?:`([^`]+)`|([^\W\d][\w.]*))\)")


class Factor(NamedTuple):
    """A variable, and the name of the function to apply to it, if any."""

    variable: str
    function: str | None = None

    def __str__(self) -> str:
        return self.variable if self.function is None else f"{self.function}({self.variable})"


type Term = tuple[Factor, ...]

STIMULUS = Factor("stimulus")


def parse_formula(formula: str) -> list[Term]:
    """Expands the right-hand side of a Wilkinson formula. An intercept cancels, and is dropped.

    Raises:
        InputError: If the formula is malformed, too large, or has any other Python expression.
    """
    if not isinstance(formula, str) or len(formula) > MAX_FORMULA_LENGTH:
        raise build_formula_error(f"expected text of up to {MAX_FORMULA_LENGTH:,} characters.")
    operators = _QUOTED_NAME.sub("name", formula)
    if "|" in operators:
        raise build_formula_error(
            "it takes fixed terms only. Stimuli, groups and observers get random terms by default."
        )
    if operators.count("*") > _MAX_PRODUCTS or _UNSUPPORTED_POWER.search(operators):
        raise build_formula_error(
            f"it may have up to {_MAX_PRODUCTS} asterisks, and the powers 2 and 3 of a sum. "
            "For the square of a number, write square(x)."
        )
    # Not a module-level import: before Python 3.15 that is eager, and most fits have no formula.
    formulaic = import_module("formulaic")
    parser_class = formulaic.parser.DefaultFormulaParser
    parser = parser_class(include_intercept=False, feature_flags=parser_class.FeatureFlags.NONE)
    try:
        parsed_terms = parser.get_terms(formula).root
    # The parser lets these built-in errors through, for "." and for malformed Python.
    except (formulaic.errors.FormulaicError, KeyError, SyntaxError, ValueError, RecursionError):
        raise build_formula_error(
            f"{formula!r} is not a right-hand side such as 'contrast + log(size) * expert'. "
            "Put a name that has spaces or punctuation in backticks."
        ) from None
    terms = [
        tuple(_convert_factor(factor.expr, factor.eval_method.value) for factor in term.factors)
        for term in parsed_terms
        if str(term) != "1"
    ]
    if not 1 <= len(terms) <= MAX_TERMS:
        raise build_formula_error(f"it must have 1 to {MAX_TERMS} terms, and has {len(terms)}.")
    return sorted(terms, key=len)


def format_term(term: Term) -> str:
    """Formats a term as a formula has it."""
    return ":".join(map(str, term))


def build_formula_error(*parts: str | Parameter) -> InputError:
    """Builds an error about the `formula` argument."""
    return InputError(Parameter("formula"), ": ", *parts)


def _convert_factor(expression: str, kind: str) -> Factor:
    if kind == "lookup":
        return Factor(expression)
    call = _FUNCTION_CALL.fullmatch(expression)
    if call is None or call[1] not in FUNCTIONS:
        raise build_formula_error(
            f"{expression!r} is not a variable, or one of {', '.join(FUNCTIONS)} of a variable. "
            "A formula runs no code: add a column with the values instead."
        )
    return Factor(call[2] or call[3], call[1])
