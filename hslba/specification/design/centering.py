"""The predictor values at which the priors of an intercept or of cell means apply."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from hslba.specification.design.design_matrices import DesignMatrix
from hslba.specification.trials.predictor_data import PredictorData


class Centering(NamedTuple):
    """The pairs of a baseline column and a slope column of one design matrix."""

    baseline_columns: np.ndarray  # (pair,)
    slope_columns: np.ndarray  # (pair,)
    means: np.ndarray  # (pair,): the slope column's mean on the trials of the baseline column
    column_scales: np.ndarray  # (column,): the divisor of each slope's default prior SD


def compute_centering(
    matrix: DesignMatrix, fitted_data: PredictorData, center_cell_means: bool
) -> Centering:
    """Pair an intercept with all slopes, and each cell mean with those of nonzero mean in its cell.

    Parameters
    ----------
    matrix
        The fixed effects of a formula line.
    fitted_data
        The data from which `matrix` was built.
    center_cell_means
        If false, cell means have no pairs.

    Returns
    -------
    Centering
    """
    scales = matrix.column_scales
    if matrix.has_intercept:
        slopes = np.arange(1, matrix.column_count)
        return Centering(np.zeros_like(slopes), slopes, matrix.column_means[1:], scales)
    baseline = matrix.baseline_term
    if baseline is None or not center_cell_means or len(matrix.terms) == 1:
        return Centering(np.empty(0, int), np.empty(0, int), np.empty(0), scales)

    trial_to_row, rows = matrix.evaluate_rows(fitted_data)
    weights = scipy.sparse.csr_array(rows[:, baseline.columns].T * np.bincount(trial_to_row))
    trial_counts = weights.sum(axis=1)
    means = weights @ rows / trial_counts[:, None]
    means[:, baseline.columns] = 0
    cells, slopes = np.nonzero(means)

    # A slope within some cells, as in `0 + f + f:x`, is 0 in the others. Those zeros would make its
    # scale grow with the mean of x, so the scale is that within the cells where it applies.
    scales = scales.copy()
    is_applicable = weights @ abs(rows) > 0
    for term in matrix.terms:
        for column in range(term.columns.start, term.columns.stop):
            is_indicator = np.isin(rows[:, column], (0, 1)).all()
            if is_indicator or is_applicable[:, column].all():
                continue
            row_weights = is_applicable[:, column].astype(float) @ weights
            variance = np.cov(rows[:, column], aweights=row_weights, ddof=0)
            column_count = is_applicable[is_applicable[:, column].argmax(), term.columns].sum()
            if np.ptp(rows[row_weights > 0, column]) > 0:
                scales[column] = np.sqrt(variance * column_count)
    return Centering(baseline.columns.start + cells, slopes, means[cells, slopes], scales)
