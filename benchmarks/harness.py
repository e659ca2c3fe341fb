"""Timing, table output and the command line that the benchmarks share."""

import argparse
import time

import pandas as pd


def time_call(function, *arguments, **options):
    """Return the result of the call and its wall time in seconds."""
    start_time = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start_time


def print_table(title, table):
    with pd.option_context("display.max_colwidth", 150):
        text = table.to_string(float_format="{:.4g}".format, na_rep="")
    print(f"\n## {title}\n\n{text}", flush=True)


def run_parts(description, *parts):
    """Run the parts named on the command line, or all of them.

    A part is a generator function of (title, table) pairs. Its command-line name is the
    function's name without the leading verb.
    """
    parts_by_name = {part.__name__.partition("_")[2]: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {', '.join(parts_by_name)}; by default all"
    )
    names = parser.parse_args().parts or parts_by_name
    if unknown := [name for name in names if name not in parts_by_name]:
        parser.error(f"unknown part {unknown[0]!r}")
    for name in names:
        for title, table in parts_by_name[name]():
            print_table(title, table)
