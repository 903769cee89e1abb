"""A Griffe extension, which `zensical.toml` loads to generate the API reference."""

import ast
import logging
import re
from contextlib import suppress
from typing import Any

import griffe


class _RaisingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        raise ValueError(f"Invalid docstring: {record.getMessage()}")


class DocstringExtension(griffe.Extension):
    """Adapts the docstrings to Griffe, and makes its warnings errors, as `--strict` does not."""

    def __init__(self) -> None:
        logging.getLogger("mkdocs.plugins.griffe").addHandler(_RaisingHandler(logging.WARNING))

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Renames `Example:` to `Examples:`, the only section that Griffe renders as code."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)

    def on_attribute_instance(self, *, node: Any, attr: griffe.Attribute, **_: Any) -> None:
        """Documents a field of `TrainConfig` with its default and its command-line help."""
        match node:
            case ast.AnnAssign(
                value=ast.Call(
                    func=ast.Name("_define_field"), args=[default, ast.Constant(str(description))]
                )
            ):
                attr.value = ast.unparse(default)
                attr.docstring = griffe.Docstring(description, parent=attr)

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        """Lists an enumeration's members, although they have no docstrings."""
        if any(str(base).endswith("Enum") for base in cls.bases):
            for member in cls.attributes.values():
                member.docstring = member.docstring or griffe.Docstring("", parent=member)

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        """Shows the values of named defaults, and of aliases of `Literal`."""
        for parameter in func.parameters:
            parameter.default = _resolve_name(parameter.default, func)
            parameter.annotation = _resolve_name(parameter.annotation, func)


def _resolve_name(expression: Any, function: griffe.Function) -> Any:
    """Returns the constant or `Literal` that `expression` names, or else `expression` itself."""
    if isinstance(expression, griffe.ExprName):
        with suppress(KeyError, AttributeError, griffe.AliasResolutionError):
            value = function.modules_collection[expression.canonical_path].value
            if isinstance(value, str) or str(value).startswith("Literal["):
                return value
    return expression
