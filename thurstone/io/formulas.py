"""Reversible escaping of text that a spreadsheet would evaluate as a formula."""

import re

# Text that already starts with apostrophes gets one more, which makes the escaping reversible.
# A signed number is not a formula.
_NEEDS_ESCAPING = re.compile(r"'*(?:(?![+-]?[0-9]+(?:\.[0-9]+)?\Z)\s*[=+\-@]|[\t\r])")


def is_formula(text: str) -> bool:
    """Returns whether a spreadsheet would evaluate `text` in a CSV file."""
    return not text.startswith("'") and bool(_NEEDS_ESCAPING.match(text))


def escape_formula(text: str) -> str:
    """Prefixes an apostrophe if a spreadsheet would evaluate `text`."""
    return f"'{text}" if _NEEDS_ESCAPING.match(text) else text


def unescape_formula(text: str) -> str:
    """Inverts `escape_formula`."""
    is_escaped = text.startswith("'") and _NEEDS_ESCAPING.match(text)
    return text[1:] if is_escaped else text
