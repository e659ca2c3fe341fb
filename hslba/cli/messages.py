"""Translation of the Python arguments in error messages and warnings to command-line flags."""

import ast
import re
import shlex
from typing import Any

from hslba.cli.arguments import (
    FILE_OPTIONS,
    FIT_OPTIONS,
    MODEL_OPTIONS,
    OptionDefinitions,
    format_flag,
)

_OPTIONS: OptionDefinitions = FILE_OPTIONS | MODEL_OPTIONS | FIT_OPTIONS | {"random_seed": {}}
_NAMES = "|".join(_OPTIONS)
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_MAX_CONTAINER_DEPTH = 3  # as in where=["rt", {"task": ["a", "b"]}]


def _build_container_pattern(depth: int) -> str:
    """Return a pattern for a list, tuple or dict that is nested at most `depth` levels deep."""
    nested = f"|{_build_container_pattern(depth - 1)}" if depth > 1 else ""
    return rf"""[\[({{](?:{_STRING}|[^\[\](){{}}"']{nested})*+[\])}}]"""


_VALUE = rf"{_STRING}|{_build_container_pattern(_MAX_CONTAINER_DEPTH)}|-?[\w.]*\w|\.\.\."
_ARGUMENT_PATTERN = re.compile(
    rf"`(?P<name>{_NAMES})=?`"
    rf"|(?P<backtick>`)?\b(?P<keyword>{_NAMES})=(?P<value>{_VALUE})(?(backtick)`)"
    r"|(?<!\w)'[^']*'"
)


def replace_arguments_with_flags(message: object) -> str:
    """Rewrite backticked argument names and name=value pairs in `message` as flags."""

    def replace_match(match: re.Match[str]) -> str:
        if match["name"]:
            return format_flag(match["name"])
        if not match["keyword"]:  # quoted user input stays verbatim
            return match[0]
        flag = format_flag(match["keyword"])
        try:
            value = ast.literal_eval(match["value"])
        except SyntaxError, ValueError:  # a placeholder
            return f"{flag} {match['value']}"
        definition = _OPTIONS[match["keyword"]]
        if definition.get("action") == "store_true":
            return flag if value else f"no {flag}"
        items = _flatten_value(value)
        if definition.get("action") != "append":
            items = [",".join(items) or "None"]
        return " ".join(f"{flag} {shlex.quote(item)}" for item in items)

    return _ARGUMENT_PATTERN.sub(replace_match, str(message))


def _flatten_value(value: Any) -> list[str]:
    """Return the scalars in `value` as text, and a dict's entries as KEY=VALUE."""
    if isinstance(value, dict):
        return [f"{key}={item}" for key, items in value.items() for item in _flatten_value(items)]
    if isinstance(value, list | tuple):
        return [item for items in value for item in _flatten_value(items)]
    return ["..." if value is Ellipsis else str(value)]
