"""The base class that gives results their appearance in terminals and notebooks."""

from abc import ABC, abstractmethod

from thurstone.formatting.html import format_html
from thurstone.formatting.text import format_text
from thurstone.formatting.values import Block


class Displayable(ABC):
    """Implements `repr` and Jupyter's HTML display over one list of blocks."""

    @abstractmethod
    def _describe(self) -> list[Block]:
        """Returns the paragraphs and tables to show."""

    def __repr__(self) -> str:
        return format_text(self._describe())

    def _repr_html_(self) -> str:
        return format_html(self._describe())
