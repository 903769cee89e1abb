"""The text formatter for terminals."""

from collections.abc import Iterable

import pandas as pd

from thurstone.formatting.values import Block


def escape_control_characters(text: str) -> str:
    """Replaces unprintable characters by escapes, so that a label cannot control a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_table(table: pd.DataFrame) -> str:
    """Formats a table of strings, with the first column left-aligned and the rest right-aligned."""
    columns = [[escape_control_characters(cell) for cell in [name, *table[name]]] for name in table]
    first_width, *other_widths = (max(map(len, column)) for column in columns)
    lines = []
    for first_cell, *other_cells in zip(*columns, strict=True):
        cells = [first_cell.ljust(first_width), *map(str.rjust, other_cells, other_widths)]
        lines.append("  ".join(cells))
    return "\n".join(lines)


def format_text(blocks: Iterable[Block]) -> str:
    """Formats paragraphs and tables, separated by blank lines. Empty blocks are skipped."""
    return "\n\n".join(_format_block(block) for block in blocks if len(block))


def _format_block(block: Block) -> str:
    if isinstance(block, pd.DataFrame):
        return format_table(block)
    return "\n".join(map(escape_control_characters, block))
