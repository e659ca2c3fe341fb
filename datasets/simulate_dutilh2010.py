"""Write the simulated data set that comes with the package.

    python datasets/simulate_dutilh2010.py

Only the design's size is taken from the real experiment. No real trial is read.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import hslba
from hslba.data.datasets import EXPERIMENTS

DATASETS_DIRECTORY = Path(__file__).resolve().parent
OUTPUT_PATH = DATASETS_DIRECTORY.parent / "hslba" / "data" / "dutilh2010_simulated.csv"
SEED = 2010
TRIAL_COUNTS = (401, 486, 333, 1063, 587, 1168, 468, 611, 971, 860, 565)  # trials of A to K


def simulate_payoffs(trial_count: int, rng: np.random.Generator) -> list[int]:
    """Pay-offs that rise and fall by 1 a trial, reversing at random points within 0-24."""
    payoffs = [0]
    while len(payoffs) < trial_count:
        peak = rng.integers(12, 25)
        trough = rng.integers(0, 5)
        payoffs += [*range(payoffs[-1] + 1, peak), *range(peak, trough - 1, -1)]
    return payoffs[:trial_count]


def make_design(rng: np.random.Generator) -> pd.DataFrame:
    sequences = [
        pd.DataFrame(
            {
                "participant": participant,
                "experiment": experiment,
                "trial": range(1, trial_count + 1),
                "payoff": simulate_payoffs(trial_count, rng),
            }
        )
        for (participant, experiment), trial_count in zip(
            EXPERIMENTS.items(), TRIAL_COUNTS, strict=True
        )
    ]
    return pd.concat(sequences, ignore_index=True)


def read_posterior_means() -> dict[str, pd.Series]:
    """Appendix B's mean of each parameter, by participant."""
    table = pd.read_csv(DATASETS_DIRECTORY / "appendix_b.csv")
    means = table.pivot(index="participant", columns="parameter", values="mean")
    # D's tau is printed as 0.00, outside the log link: take the middle of what rounds to that.
    means["tau"] = means["tau"].clip(lower=0.0025)
    return dict(means.items())


def main() -> None:
    trials = make_design(np.random.default_rng(SEED))
    formula = hslba.Formula("c(rt, correct) ~ 0 + participant", "lapse = 0")
    model = hslba.Model(formula, trials, priors="kucharsky2021")
    responses = model.simulate(read_posterior_means(), random_seed=SEED + 1)
    trials = trials.assign(rt=responses["rt"].round(4), correct=responses["correct"].astype(int))
    trials.to_csv(OUTPUT_PATH, index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
