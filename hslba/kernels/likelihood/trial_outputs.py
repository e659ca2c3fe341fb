"""The likelihood's per-trial outputs: state probabilities, densities and pointwise terms."""

import math

import numba

from hslba.kernels.emissions.emission import LAPSE, TILE_SIZE
from hslba.kernels.likelihood.structs import (
    LikelihoodData,
    LikelihoodOutput,
    LikelihoodWorkspace,
    get_tile,
)
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.pointers import Pointer, offset_pointer
from hslba.kernels.runtime.special_functions import log


@inline
def write_trial_outputs(
    data: LikelihoodData,
    participant: int,
    workspace: LikelihoodWorkspace,
    output_kind: int,
    out: Pointer,
) -> None:
    """Write one participant's rows of `out`; `workspace.d_density` has a column per trial."""
    trial_start = data.trial_offsets[participant]
    state_count = workspace.state_count
    row_stride = workspace.row_stride
    observation_start = data.observation_offsets[participant]
    excluded_index = data.observation_offsets[participant + 1] - observation_start
    for t in range(data.trial_offsets[participant + 1] - trial_start):
        observation = numba.int64(data.trial_to_observation[trial_start + t])
        density = offset_pointer(workspace.density, observation)
        d_density = offset_pointer(workspace.d_density, t)
        if output_kind == LikelihoodOutput.STATE_PROBABILITIES:
            row = offset_pointer(out, (trial_start + t) * (state_count + 1))
            lapse_weight = 0.0
            for state in range(state_count):
                row[state] = d_density[state * row_stride] * density[state * row_stride]
                if observation != excluded_index:
                    lapse_rate = get_tile(workspace, state, observation)[LAPSE * TILE_SIZE]
                    lapse_weight += d_density[state * row_stride] * lapse_rate
            row[state_count] = (
                math.nan
                if observation == excluded_index
                else lapse_weight * data.lapse_density[observation_start + observation]
            )
        elif output_kind == LikelihoodOutput.EMISSION_DENSITIES:
            for state in range(state_count):
                out[(trial_start + t) * state_count + state] = density[state * row_stride]
        else:
            previous = offset_pointer(workspace.filtered, t * (state_count + 1))
            current = offset_pointer(workspace.filtered, (t + 1) * (state_count + 1))
            numerator = 0.0
            denominator = 0.0
            for state in range(state_count):
                if output_kind == LikelihoodOutput.ONE_STEP_AHEAD:
                    numerator += current[state]
                    denominator += previous[state] * current[state_count]
                else:
                    numerator = 1.0
                    denominator += d_density[state * row_stride]
            out[trial_start + t] = log(numerator / denominator) + workspace.log_scale[observation]
