"""Coverage of 90% intervals on population-level estimands and contrasts. All is simulated.

Each study has two groups of 8 participants, with 150 trials each. `group` varies between
participants and is confounded with age; `condition` varies within them.
"""

import argparse
import functools
import math
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

from benchmarks.harness import print_table, time_call
from tests.support.coverage import run_study, summarize_coverage

_PROCESS_COUNT = 2


def measure_coverage(has_effect, study_count):
    with ProcessPoolExecutor(_PROCESS_COUNT) as pool:
        studies = list(pool.map(functools.partial(run_study, has_effect), range(study_count)))
    return summarize_coverage(studies)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200, help="of each kind; by default 200")
    study_count = parser.parse_args().studies
    for title, has_effect in [("No effect of group or condition", False), ("True effects", True)]:
        table, seconds = time_call(measure_coverage, has_effect, study_count)
        print_table(title, table)
        coverage = table["coverage"]
        totals = {
            "seconds": seconds,
            "studies": study_count,
            "estimands": len(table),
            "with coverage of 85 to 95%": coverage.between(0.85, 0.95).sum(),
            "minimum coverage": coverage.min(),
            "mean coverage": coverage.mean(),
            "maximum coverage": coverage.max(),
            "Monte Carlo SE of one coverage": math.sqrt(0.9 * 0.1 / study_count),
        }
        print_table(f"{title}: totals", pd.Series(totals))


if __name__ == "__main__":
    main()
