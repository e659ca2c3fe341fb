"""Checks for participant identifiers and factor levels that are probably one value."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import pandas as pd

from hslba.errors import DataError
from hslba.specification.trials.column_parsing import normalize_text
from hslba.specification.trials.data_warnings import warn_about_data
from hslba.utils.formatting import format_list

_MAX_NUMERIC_TEXT_LEVEL_COUNT = 10
_INVISIBLE_PATTERN = re.compile("[\u00ad\u200b\u2060\ufeff]")
_PADDED_INTEGER_PATTERN = re.compile(r"0*(\d+?)(?:\.0)?")
_DISTINCT_HINT = "or, if they are distinct, name the column in `categorical`."


def check_level_spellings(factor: pd.Series, is_case_error: bool) -> None:
    """Reject or warn about levels that differ only in their spelling.

    Parameters
    ----------
    factor : pandas.Series
        A categorical that `categorical` does not name.
    is_case_error : bool
        Whether levels that differ only in letter case raise, and do not just warn.

    Raises
    ------
    DataError
        If levels differ only in spaces or Unicode form, so that they look identical.
    """
    levels = factor.cat.categories
    if levels.dtype.kind in "iufb":
        return
    names = pd.Series(levels.tolist(), dtype=object)

    def describe_variants(normalize: Callable[[str], str], difference: str) -> str:
        keys = names.map(normalize)
        duplicate_keys = keys[keys.duplicated()]
        if duplicate_keys.empty:
            return ""
        variants = names[keys == duplicate_keys.iloc[0]]
        # ascii() shows the difference between variants that print alike.
        escaped = "" if all(map(str.isascii, variants)) else f" ({', '.join(map(ascii, variants))})"
        return (
            f"Column {factor.name!r} has the levels {format_list(variants)}{escaped}, which differ "
            f"only in {difference}. Use one spelling {_DISTINCT_HINT}"
        )

    if message := describe_variants(_normalize_appearance, "spaces or Unicode form"):
        raise DataError(message)
    message = describe_variants(lambda name: _normalize_appearance(name).casefold(), "letter case")
    if message and is_case_error:
        raise DataError(message)
    if message := message or describe_variants(_strip_zeros, "zeros"):
        warn_about_data(message)


def _normalize_appearance(name: str) -> str:
    """Return `name` in composed Unicode form, with single spaces and no invisible characters."""
    return " ".join(_INVISIBLE_PATTERN.sub("", unicodedata.normalize("NFC", name)).split())


def _strip_zeros(name: str) -> str:
    """Return "7" for "007" and "7.0"; other names, such as "1.10", are unchanged."""
    match = _PADDED_INTEGER_PATTERN.fullmatch(name)
    return match[1] if match else name


def check_inferred_levels(column_name: Any, levels: pd.Index) -> None:
    """Reject levels of an undeclared factor that are spelling variants, or numbers as text."""
    names = pd.Series(levels.astype(str))
    duplicates = names[names.map(normalize_text).duplicated(keep=False)]
    if len(duplicates):
        raise DataError(
            f"Column {column_name!r} has the levels {format_list(duplicates)}. "
            f"Use one spelling {_DISTINCT_HINT}"
        )
    is_numeric = pd.to_numeric(names.str.replace(",", "."), errors="coerce").notna()
    # A few integer codes, such as "1" and "2", are levels; many, or fractions, are measurements.
    has_fractions = names[is_numeric].str.contains(r"[.,]\d*[1-9]").any()
    if is_numeric.sum() > _MAX_NUMERIC_TEXT_LEVEL_COUNT or has_fractions:
        examples = format_list([*names[~is_numeric], *names[is_numeric]], 3)
        raise DataError(
            f"Column {column_name!r} holds numbers as text ({examples}). Convert them "
            f"{_DISTINCT_HINT}"
        )
