"""What a column's name indicates about its content."""

import re

IDENTIFIER_WORDS = (
    *("id", "pid", "sid", "uid", "participant", "subject", "subj", "sub", "person", "observer"),
    *("pp", "ppn", "ppt", "vp", "vpn", "code", "session", "item", "worker"),
    *("participantid", "subjectid", "subjid", "subid", "workerid"),
)
TIME_WORDS = ("rt", "rts", "latency", "time", "times", "reactiontime", "responsetime")
ACCURACY_WORDS = ("correct", "corr", "acc", "accuracy", "iscorrect", "hit", "error")


def _split_words(name: str) -> list[str]:
    """Split snake_case, camelCase or dotted names into lowercase words, without digits."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_identifier_name(name: str) -> bool:
    """Return whether `name` is like `participant`, `subject_nr` or `Private ID`."""
    words = [word for word in _split_words(name) if word not in ("nr", "no", "num", "number")]
    return bool(words) and words[-1] in IDENTIFIER_WORDS


def is_time_name(name: str) -> bool:
    """Return whether `name` is like `rt`, `Probe.RT` or `response_time`."""
    return any(word in TIME_WORDS for word in _split_words(name))


def is_accuracy_name(name: str) -> bool:
    """Return whether `name` is like `correct` or `Probe.ACC`, but not `correct_response`."""
    words = _split_words(name)
    return bool(words) and words[-1] in ACCURACY_WORDS
