"""Fragments of error messages."""

import difflib
from collections.abc import Iterable


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """Join the first `max_count` items, with strings quoted, and count the remainder."""
    formatted = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    remainder = f" and {len(formatted) - max_count} more" if len(formatted) > max_count else ""
    return ", ".join(formatted[:max_count]) + remainder


def suggest_name(name: object, candidates: Iterable[object]) -> str:
    """Return a sentence with the candidate closest to `name`, or with all if none is close."""
    names = [str(candidate) for candidate in candidates]
    by_casefold = {candidate.casefold(): candidate for candidate in names}
    matches = difflib.get_close_matches(str(name).casefold(), by_casefold, n=1)
    if matches:
        return f"Did you mean {by_casefold[matches[0]]!r}?"
    return f"Choose from {format_list(names, 16)}." if names else "There are none."
