"""Summary tables by participant, population or coefficient."""

import numpy as np
import pandas as pd

from hslba.errors import HslbaError
from hslba.results.aggregation import compute_level_draws
from hslba.results.coefficient_datasets import convert_partial_correlations
from hslba.results.contraction import compute_coefficient_contraction, compute_parameter_contraction
from hslba.results.partitions import LEVELS, By, TrialPartition, iterate_partitions, normalize_by
from hslba.results.posterior_draws import PosteriorDraws
from hslba.results.state_statistics import list_state_labels
from hslba.results.summary_statistics import (
    DEFAULT_PROB,
    compute_positive_probability,
    summarize_draws,
)
from hslba.utils.formatting import suggest_name


def build_summary(
    posterior: PosteriorDraws, level: str, by: By, prob: float = DEFAULT_PROB
) -> pd.DataFrame:
    """Build the table of `Model.summary`.

    Parameters
    ----------
    posterior
        The draws.
    level
        "participant", "population" or "coefficients".
    by
        As in `iterate_partitions`; `None` for coefficients.
    prob
        The probability mass of the interval.

    Returns
    -------
    pandas.DataFrame
        The columns of `summarize_draws`, and `contraction`; for coefficients, `p_positive` too.
    """
    if level == "coefficients":
        if by is not None:
            raise HslbaError(
                f"`by` must be None with level='coefficients'; got {by!r}. Use level='population'."
            )
        return _summarize_coefficients(posterior, prob)
    if level not in LEVELS:
        raise HslbaError(f"No level {level!r}. {suggest_name(level, [*LEVELS, 'coefficients'])}")
    partitions = iterate_partitions(posterior.spec, level, by)
    table = pd.concat([_summarize_partition(posterior, item, prob) for item in partitions])
    index_names = ["participant"] * (level == "participant") + ["parameter", *normalize_by(by)]
    return _set_sorted_index(table.sort_values(index_names), index_names)


def _set_sorted_index(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Index by the categorical columns `names`, in category order, so the index stays sorted."""
    keys = [table[name].cat.remove_unused_categories().cat for name in names]
    index = pd.MultiIndex(
        [key.categories for key in keys], [key.codes for key in keys], names=names
    )
    return table.drop(columns=names).set_axis(flatten_single_level(index))


def flatten_single_level(index: pd.MultiIndex) -> pd.Index:
    """Return `index` as a flat index if it has one level."""
    return index if index.nlevels > 1 else index.get_level_values(0)


def _summarize_partition(
    posterior: PosteriorDraws, partition: TrialPartition, prob: float
) -> pd.DataFrame:
    """Summarize each displayed quantity in each subset, with the keys as columns."""
    spec = posterior.spec
    parameters = [parameter for parameter in spec.state_parameters if parameter.is_displayed]
    state_labels = list_state_labels(spec.states) if len(spec.states) > 1 else []
    draws = compute_level_draws(posterior, partition, parameters, state_labels)
    contraction = compute_parameter_contraction(
        posterior, partition, parameters, draws.values[:, :, : len(parameters)]
    )
    table = summarize_draws(draws.values.reshape(*posterior.shape, -1), prob)
    table["contraction"] = pd.Series(contraction.ravel())  # alignment leaves NaN for state labels
    table["parameter"] = pd.Categorical(np.repeat(draws.names, len(partition.index)), draws.names)
    return table.join(pd.concat([partition.index] * len(draws.names), ignore_index=True))


def _summarize_coefficients(posterior: PosteriorDraws, prob: float) -> pd.DataFrame:
    """Summarize each coefficient that is not a group effect."""
    layout = posterior.spec.coefficient_layout
    coefficients = posterior.coefficients[..., : layout.non_group_count]
    draws = convert_partial_correlations(layout, coefficients)
    table = summarize_draws(draws, prob)
    table["contraction"] = compute_coefficient_contraction(posterior)
    table["p_positive"] = compute_positive_probability(draws)
    return table.set_axis(pd.Index(layout.names[: layout.non_group_count], name="term"))
