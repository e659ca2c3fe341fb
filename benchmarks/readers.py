"""Measure `read_trials` on simulated files: speed, cost of refusals, and fuzzing.

python -m benchmarks.readers speed
python -m benchmarks.readers limits
python -m benchmarks.readers fuzz --seconds 180
"""

import argparse
import gzip
import json
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from hslba import DataError, read_trials
from tests.data.fuzzing import RAW_FILES, is_accepted, load_seed_texts, mutate_text


def simulate_trials(row_count):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "participant": [f"s{index // 1000}" for index in range(row_count)],
            "trial": np.arange(row_count) % 1000,
            "condition": rng.choice(["speed", "accuracy"], row_count),
            "payoff": rng.integers(0, 25, row_count),
            "rt": rng.lognormal(-0.6, 0.4, row_count),
            "correct": rng.integers(0, 2, row_count),
        }
    )


def measure_cpu_time(read, path):
    start_time = time.process_time()
    read(path)
    return time.process_time() - start_time


def run_speed(directory):
    """Compare CPU time with `pandas.read_csv`, for rounded and for all-distinct times."""
    path = directory / "trials.csv"
    for row_count in (250_000, 1_000_000):
        trials = simulate_trials(row_count)
        for decimals in (3, 16):
            trials.round(decimals).to_csv(path, index=False)
            # The readers alternate, so that other load on the machine affects both alike.
            durations = [
                [measure_cpu_time(read, path) for read in (read_trials, pd.read_csv)]
                for _ in range(7)
            ]
            duration, pandas_duration = np.median(durations, axis=0)
            print(
                f"{row_count:,} rows, {decimals} decimals: {duration:.2f} s, "
                f"pandas {pandas_duration:.2f} s, ratio {duration / pandas_duration:.2f}"
            )


def measure_refusal(path):
    """Return the CPU time of the refusal and the process's peak memory in MB (on Linux)."""
    start_time = time.process_time()
    try:
        read_trials(path)
    except DataError as error:
        assert "limit" in str(error), error
        peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        return time.process_time() - start_time, peak_memory
    raise AssertionError(f"{path.name} was accepted.")


def run_limits(directory):
    """Refuse a file past each limit, each in a new process."""
    names = [f"c{index}" for index in range(20_000)]
    contents = {
        "far_cell.xlsx": (RAW_FILES / "far_cell.xlsx").read_bytes(),
        "columns.csv": (",".join(names) + ("\n" + "1," * 19_999 + "1") * 100).encode(),
        "sparse.json": json.dumps([{names[index % 4000]: 1} for index in range(30_000)]).encode(),
        "nested.json": b'[{"rt": ' + b"[" * 10**6,
        "gigabyte.csv.gz": gzip.compress(b"1,1\n" * 250_000) * 1000,
    }
    for name, content in contents.items():
        (directory / name).write_bytes(content)
        with ProcessPoolExecutor(1) as executor:
            duration, peak_memory = executor.submit(measure_refusal, directory / name).result()
        print(f"{name}: refused in {duration:.2f} s, {peak_memory:.0f} MB")


def run_fuzz(directory, seconds, seed):
    """Read mutated exports for `seconds` of CPU time, and print any unplanned exception."""
    rng = random.Random(seed)
    seed_texts = load_seed_texts()
    counts = {"accepted": 0, "refused": 0, "failed": 0}
    longest_duration = 0.0
    end_time = time.process_time() + seconds
    while (start_time := time.process_time()) < end_time:
        text = mutate_text(rng.choice(seed_texts), rng)
        try:
            counts["accepted" if is_accepted(directory / "a.txt", text, rng) else "refused"] += 1
        except Exception as error:
            counts["failed"] += 1
            print(f"{error!r} for {text!r:.300}", flush=True)
        longest_duration = max(longest_duration, time.process_time() - start_time)
    print(f"{counts}; the slowest input took {longest_duration:.2f} s")
    raise SystemExit(counts["failed"] > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["speed", "limits", "fuzz"])
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if arguments.benchmark == "fuzz":
            run_fuzz(Path(name), arguments.seconds, arguments.seed)
        else:
            {"speed": run_speed, "limits": run_limits}[arguments.benchmark](Path(name))
