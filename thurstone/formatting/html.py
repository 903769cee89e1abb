"""The HTML formatter for notebooks."""

from collections.abc import Iterable
from html import escape

import pandas as pd

from thurstone.formatting.values import Block, Heading


def format_html(blocks: Iterable[Block]) -> str:
    """Formats paragraphs and tables as an HTML fragment in which all text is escaped."""
    return "".join(_format_block(block) for block in blocks if len(block))


def _format_block(block: Block) -> str:
    if isinstance(block, pd.DataFrame):
        return block.to_html(index=False, border=0)
    return f"<p>{'<br>'.join(map(_format_line, block))}</p>"


def _format_line(line: str) -> str:
    return f"<b>{escape(line)}</b>" if isinstance(line, Heading) else escape(line)
