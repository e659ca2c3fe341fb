"""The entry point of `Model.diagnose`, and the checks of parameters, trial numbers and priors."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hslba.diagnostics.data_checks import check_data
from hslba.diagnostics.findings import Finding, format_participants
from hslba.diagnostics.sampler_checks import check_convergence, check_sampler_statistics
from hslba.diagnostics.state_checks import check_states
from hslba.results.partitions import TrialPartition
from hslba.results.posterior_draws import PosteriorDraws
from hslba.specification.design.coefficient_blocks import CoefficientKind
from hslba.specification.parameters.state_parameters import LAPSE, StateParameter
from hslba.specification.specification import Specification
from hslba.utils.formatting import format_list

MAX_LAPSE_RATE = 0.05
_PRIOR_TAIL_PROBABILITY = 0.001
# These findings explain most others.
_FIRST_CHECKS = "accuracy below chance", "no second state", "no further state"


def diagnose_fit(posterior: PosteriorDraws) -> pd.DataFrame:
    """Run every check, and return one row for each `Finding`."""
    spec = posterior.spec
    parameters = [parameter for parameter in spec.state_parameters if parameter.is_estimated]
    partition = TrialPartition.from_columns(spec, "participant")
    natural_draws = partition.compute_parameter_draws(posterior, parameters)
    findings = [
        *check_data(posterior),
        *check_sampler_statistics(posterior),
        *check_convergence(posterior, parameters, natural_draws),
        *check_states(posterior),
        *_check_parameter_limits(spec, parameters, natural_draws.mean(axis=(0, 1))),
        *_check_trial_gaps(spec),
        *_check_prior_conflict(posterior),
    ]
    ranks = {check: rank for rank, check in enumerate(_FIRST_CHECKS)}
    findings.sort(key=lambda finding: ranks.get(finding.check, len(ranks)))
    return pd.DataFrame(findings, columns=list(Finding._fields))


def _check_parameter_limits(
    spec: Specification, state_parameters: list[StateParameter], means: np.ndarray
) -> Iterator[Finding]:
    """Report (parameter, participant) `means` above a parameter's ceiling or the lapse limit."""
    for state_parameter, mean in zip(state_parameters, means, strict=True):
        parameter = state_parameter.parameter
        if parameter.ceiling is not None and (mean > parameter.ceiling).any():
            participants = format_participants(spec, mean > parameter.ceiling)
            yield Finding(
                f"{parameter.name} at its ceiling",
                f"{state_parameter} above {parameter.ceiling:g} for {participants}",
                "Errors are too rare to identify it in this family, so effects on it are "
                "determined by the prior. Try family='lba' or 'rdm', whose drifts are not "
                "constrained to sum to 1.",
            )
        if parameter is LAPSE and (mean > MAX_LAPSE_RATE).any():
            participants = format_participants(spec, mean > MAX_LAPSE_RATE)
            yield Finding(
                "many lapses",
                f"{state_parameter} up to {mean.max():.0%}, for {participants}",
                "No state explains these trials. Inspect those with a high `p_lapse` in `decode`: "
                "they may be recording errors to `exclude`, or require another family or state.",
            )


def _check_trial_gaps(spec: Specification) -> Iterator[Finding]:
    """Report skipped trial numbers within sequences that otherwise increase by 1."""
    trials = spec.trials
    if trials.trial_number is None or trials.is_sequence_start.all():
        return
    steps = np.diff(trials.trial_number, prepend=np.nan)
    has_predecessor = ~trials.is_sequence_start
    is_integer = (trials.trial_number == np.round(trials.trial_number)).all()  # not a timestamp
    is_gap = has_predecessor & (steps > 1) & is_integer & (steps[has_predecessor].min() == 1)
    if is_gap.any():
        participants = format_participants(spec, np.bincount(trials.participant_index, is_gap) > 0)
        yield Finding(
            "gaps in trial",
            f"{is_gap.sum()} in column {spec.options.trial!r}, for {participants}",
            "Trials on either side of a gap are treated as consecutive. Restore the missing rows "
            "and mark them with `exclude`, or start a new `sequence` there.",
        )


def _check_prior_conflict(posterior: PosteriorDraws) -> Iterator[Finding]:
    """Report coefficients whose posterior median is in an extreme tail of their prior."""
    layout = posterior.spec.coefficient_layout
    prior_table = layout.prior_table
    non_group_count = layout.non_group_count
    draws = layout.transform_to_prior_scale(posterior.flat_coefficients[:, :non_group_count])
    medians = np.median(draws, axis=0)
    lower = prior_table.compute_quantiles(np.full(non_group_count, _PRIOR_TAIL_PROBABILITY))
    upper = prior_table.compute_quantiles(np.full(non_group_count, 1 - _PRIOR_TAIL_PROBABILITY))
    is_outlier = (medians < lower) | (medians > upper)
    if posterior.is_point_estimate:  # a mode may lie on a bound of the prior's support
        for bound in (prior_table.lower, prior_table.upper):
            is_outlier &= ~np.isclose(medians, bound, atol=1e-3)
    for block in layout.select_blocks(CoefficientKind.CORRELATION):
        is_outlier[block.indices] = False
    if is_outlier.any():
        yield Finding(
            "prior at odds with the data",
            format_list(np.array(layout.names[:non_group_count])[is_outlier], 5),
            f"The estimate lies in the outer {_PRIOR_TAIL_PROBABILITY:.1%} of its prior, which "
            "indicates prior-data conflict. Check the units, and test whether a wider prior "
            "changes your conclusions.",
        )
