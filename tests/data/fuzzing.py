"""Mutation fuzzing of the parsers in `hslba.data.readers`, shared with the benchmark."""

import random
import warnings
from pathlib import Path

from hslba import DataError, HslbaWarning, read_trials

RAW_FILES = Path(__file__).with_name("raw_files")
TOKENS = (
    *',;|\t\n\r "#:[]{}0-.\\\ufeff',
    *("NA", "null", "  ", "# ", "1e999", "12E3", "1.10", "sep=;\n", "END OF FILE", "STRING\t"),
    *("Level: 3\n", "Level: 0\n", "*** LogFrame End ***\n", '"data": [', "\\ud800", "[]", "é"),
)
WHERE_ARGUMENTS = (None, None, {}, {}, {}, "rt", {"correct": 1})


def load_seed_texts():
    """Return the text exports, and examples of the layouts that they lack."""
    names = ["psychopy_a.csv", "jspsych_csv_a.csv", "jspsych_json_a.json", "gorilla_a.csv"]
    names += ["inquisit_a.iqdat", "eprime_export_a.txt"]
    return [
        *((RAW_FILES / name).read_text("utf-8") for name in names),
        (RAW_FILES / "eprime_log_a.txt").read_text("utf-16"),
        "onset\tduration\ttrial_type\tresponse_time\n0\t1\tgo\t0.5\n2\t1\trest\tn/a\n",
        '"id" "rt" "correct"\n"1" "a" 0.5 TRUE\n"2" NA NA FALSE\n',
        "# note\n  id     rt  correct\n 1.1  0,512        1\n1.10  0,600        0\n",
    ]


def mutate_text(text, rng: random.Random):
    """Insert, delete, duplicate or truncate one to four spans of `text`."""
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, rng.choice([len(text), min(80, len(text))]))
        end = start + rng.choice([0, 1, 1, 5, 40, len(text)])
        replacement = rng.choice(["", rng.choice(TOKENS), rng.choice(TOKENS), text[start:end] * 2])
        text = text[:start] + replacement + text[end:]
    return text


def is_accepted(path, text, rng: random.Random):
    """Read `text`, and return whether it is accepted. Any unplanned exception propagates."""
    path.write_bytes(text.encode())
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", HslbaWarning)
        try:
            trials = read_trials(path, where=rng.choice(WHERE_ARGUMENTS))
        except DataError as error:
            if error.__cause__ is not None:  # only the catch-all for library errors chains a cause
                raise
            return False
    assert len(trials) > 0
    assert trials.columns.is_unique
    return True
