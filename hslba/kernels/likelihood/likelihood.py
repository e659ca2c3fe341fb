"""The log-likelihood: emissions mixed with lapses, then the HMM recursion, then the gradient.

`theta` holds every parameter's natural-scale value in each of its cells. Participants are
evaluated one at a time, so that the workspace stays in the CPU cache.
"""

from hslba.kernels.emissions.emission import (
    EXPONENT,
    FACTOR,
    LANE_COUNT,
    LAPSE,
    PARTIALS,
    TILE_SIZE,
    SegmentKind,
)
from hslba.kernels.likelihood.structs import (
    LikelihoodData,
    LikelihoodOutput,
    LikelihoodWorkspace,
    get_tile,
)
from hslba.kernels.likelihood.trial_outputs import write_trial_outputs
from hslba.kernels.runtime.compilation import CFunction, inline
from hslba.kernels.runtime.pointers import (
    Pointer,
    allocate_heap,
    call_address,
    offset_pointer,
    release_heap,
    slice_pointer,
)
from hslba.kernels.runtime.special_functions import exp
from hslba.kernels.runtime.vectors import (
    compute_dot_product,
    fill_vector,
    gather_vector,
    multiply_vector,
    scatter_products,
)

_SHARED = int(SegmentKind.SHARED)
_MIN_LAPSE_RATE = 1e-100  # above it, the lapse density keeps the mixture from underflowing


@inline
def _evaluate_emissions(
    data: LikelihoodData, theta: Pointer, participant: int, workspace: LikelihoodWorkspace
) -> bool:
    """Evaluate each state's family into its tiles; return whether every observation can lapse."""
    observation_start = data.observation_offsets[participant]
    has_lapses = True
    for segment in range(data.segment_offsets[participant], data.segment_offsets[participant + 1]):
        kind = data.segments[segment, 0]
        start = data.segments[segment, 1]
        count = data.segments[segment, 2]
        rt = offset_pointer(data.rt, observation_start + start)
        correct = offset_pointer(data.correct, observation_start + start)
        side = offset_pointer(data.side, observation_start + start)
        choice_count = float(data.choice_count)
        for state in range(workspace.state_count):
            tile = get_tile(workspace, state, start)
            first_slot = data.slot_offsets[state]
            lapse_slot = data.slot_offsets[state + 1] - 1
            for p in range(lapse_slot - first_slot + 1):
                cell_reference = data.cell_references[segment, first_slot + p]
                is_lapse = first_slot + p == lapse_slot
                row = (
                    offset_pointer(tile, LAPSE * TILE_SIZE)
                    if is_lapse
                    else offset_pointer(workspace.parameter_rows, p * TILE_SIZE)
                )
                if cell_reference < 0:
                    cells = offset_pointer(data.cell_indices, ~cell_reference)
                    gather_vector(row, theta, cells, count)
                elif kind == _SHARED and not is_lapse:
                    row[0] = theta[cell_reference]
                else:
                    fill_vector(row, theta[cell_reference], count)
            cell_reference = data.cell_references[segment, lapse_slot]
            has_lapses &= cell_reference >= 0 and theta[cell_reference] > _MIN_LAPSE_RATE
            arguments = (workspace.parameter_rows, rt, correct, side, choice_count, tile, count)
            call_address(data.emission_addresses[state, kind], arguments)
    return has_lapses


@inline
def _compute_log_scale(workspace: LikelihoodWorkspace, start: int, observation_count: int) -> None:
    """Write each observation's largest exponent over the states, so that not all underflow.

    It is 0 wherever any state can lapse, since the lapse density is not rescaled.
    """
    log_scale = offset_pointer(workspace.log_scale, start)
    fill_vector(log_scale, -1e300, observation_count)
    for state in range(workspace.state_count):
        tile = get_tile(workspace, state, start)
        for i in range(observation_count):
            can_lapse = tile[LAPSE * TILE_SIZE + i] > 0
            exponent = 0.0 if can_lapse else min(tile[EXPONENT * TILE_SIZE + i], 0.0)
            log_scale[i] = exponent if exponent > log_scale[i] else log_scale[i]


@inline
def _mix_lapse_density(
    lapse_density: Pointer, workspace: LikelihoodWorkspace, start: int, observation_count: int
) -> None:
    """Write the lapse mixture density of one tile to `workspace.density`.

    Overwrites row FACTOR with the weighted emission density, and row EXPONENT with the
    mixture's derivative with respect to the lapse rate.
    """
    log_scale = offset_pointer(workspace.log_scale, start)
    for state in range(workspace.state_count):
        tile = get_tile(workspace, state, start)
        density = offset_pointer(workspace.density, state * workspace.row_stride + start)
        for i in range(observation_count):
            factor_index = FACTOR * TILE_SIZE + i
            exponent_index = EXPONENT * TILE_SIZE + i
            emission = tile[factor_index] * exp(tile[exponent_index] - log_scale[i])
            lapse_rate = tile[LAPSE * TILE_SIZE + i]
            tile[factor_index] = (1 - lapse_rate) * emission
            tile[exponent_index] = lapse_density[i] - emission
            density[i] = (1 - lapse_rate) * emission + lapse_rate * lapse_density[i]


@inline
def _accumulate_emission_gradient(
    data: LikelihoodData, participant: int, workspace: LikelihoodWorkspace, d_theta: Pointer
) -> None:
    """Weight each observation's partial derivatives, and add them to their cells of `d_theta`."""
    for segment in range(data.segment_offsets[participant], data.segment_offsets[participant + 1]):
        start = data.segments[segment, 1]
        count = data.segments[segment, 2]
        for state in range(workspace.state_count):
            tile = get_tile(workspace, state, start)
            d_density = offset_pointer(workspace.d_density, state * workspace.row_stride + start)
            d_log_emission = offset_pointer(tile, FACTOR * TILE_SIZE)
            multiply_vector(d_log_emission, d_density, count)
            first_slot = data.slot_offsets[state]
            lapse_slot = data.slot_offsets[state + 1] - 1
            for p in range(lapse_slot - first_slot + 1):
                if not data.is_estimated[first_slot + p]:
                    continue
                cell_reference = data.cell_references[segment, first_slot + p]
                is_lapse = first_slot + p == lapse_slot
                weights = d_density if is_lapse else d_log_emission
                row_index = EXPONENT if is_lapse else PARTIALS + p
                partials = offset_pointer(tile, row_index * TILE_SIZE)
                if cell_reference < 0:
                    cells = offset_pointer(data.cell_indices, ~cell_reference)
                    scatter_products(d_theta, cells, weights, partials, count)
                else:
                    d_theta[cell_reference] += compute_dot_product(weights, partials, count)


@inline
def _compute_participant_log_likelihood(
    data: LikelihoodData,
    theta: Pointer,
    d_theta: Pointer,
    output_kind: int,
    out: Pointer,
    participant: int,
    workspace: LikelihoodWorkspace,
) -> float:
    """Return one participant's log-likelihood, and write that participant's part of `out`."""
    trial_start = data.trial_offsets[participant]
    observation_start = data.observation_offsets[participant]
    trial_count = data.trial_offsets[participant + 1] - trial_start
    observation_count = data.observation_offsets[participant + 1] - observation_start

    fill_vector(workspace.log_scale, 0.0, observation_count + 1)
    has_lapses = _evaluate_emissions(data, theta, participant, workspace)
    for start in range(0, observation_count, TILE_SIZE):
        count = min(TILE_SIZE, observation_count - start)
        if not has_lapses:
            _compute_log_scale(workspace, start, count)
        lapse_density = offset_pointer(data.lapse_density, observation_start + start)
        _mix_lapse_density(lapse_density, workspace, start, count)

    is_per_trial = output_kind != LikelihoodOutput.PARTICIPANT_TOTALS
    for state in range(workspace.state_count):
        row_start = state * workspace.row_stride
        workspace.density[row_start + observation_count] = 1.0  # excluded trials are uninformative
        column_count = trial_count if is_per_trial else observation_count + 1
        fill_vector(offset_pointer(workspace.d_density, row_start), 0.0, column_count)
    trial_to_observation = offset_pointer(data.trial_to_observation, trial_start)
    trial_to_column = (
        offset_pointer(data.trial_indices, 0) if is_per_trial else trial_to_observation
    )
    arguments = (
        theta,
        offset_pointer(data.transition_cells, trial_start * data.transition_cells.shape[1]),
        trial_to_observation,
        workspace.density,
        workspace.row_stride,
        trial_count,
        workspace.filtered,
        trial_to_column,
        workspace.d_density,
        d_theta,
    )
    log_likelihood = call_address(data.forward_backward_address, arguments)
    if not has_lapses:
        multiplicity = offset_pointer(data.multiplicity, observation_start)
        log_likelihood += compute_dot_product(workspace.log_scale, multiplicity, observation_count)

    if is_per_trial:
        write_trial_outputs(data, participant, workspace, output_kind, out)
    else:
        _accumulate_emission_gradient(data, participant, workspace, d_theta)
        out[participant] = log_likelihood
    return log_likelihood


@CFunction
def compute_log_likelihood(
    data: LikelihoodData,
    theta: Pointer,
    d_theta: Pointer,
    output_kind: int,
    out: Pointer,
    start: int,
    stop: int,
) -> float:
    """Compute the log-likelihood of a range of participants.

    Parameters
    ----------
    data
        The observations and their cells.
    theta
        (cell,) natural-scale values.
    d_theta
        (cell,) gradient, which is added to. It is complete only for `PARTICIPANT_TOTALS`.
    output_kind
        A `LikelihoodOutput`, which also gives the shape of `out`.
    out
        The output for all participants; only the rows of this range are written.
    start, stop
        The half-open range of participant indices.

    Returns
    -------
    float
        The sum of these participants' log-likelihoods.
    """
    state_count = data.slot_offsets.size - 1
    column_count = max(data.trial_indices.size, data.max_observation_count)
    row_stride = (column_count // LANE_COUNT + 1) * LANE_COUNT
    tile_stride = (PARTIALS + data.max_slot_count) * TILE_SIZE
    tiles_size = (data.max_observation_count // TILE_SIZE + 1) * state_count * tile_stride
    rows_size = (3 * state_count + 2) * (row_stride + LANE_COUNT)
    memory, owner = allocate_heap(tile_stride + tiles_size + rows_size)
    rows = offset_pointer(memory, tile_stride + tiles_size)
    workspace = LikelihoodWorkspace(
        slice_pointer(memory, 0, tile_stride),
        slice_pointer(memory, tile_stride, tiles_size),
        slice_pointer(rows, 0, row_stride),
        slice_pointer(rows, row_stride, state_count * row_stride),
        slice_pointer(rows, (1 + state_count) * row_stride, state_count * row_stride),
        slice_pointer(rows, (1 + 2 * state_count) * row_stride, (state_count + 1) * row_stride),
        row_stride,
        state_count,
        tile_stride,
    )
    total = 0.0
    for participant in range(start, stop):
        total += _compute_participant_log_likelihood(
            data, theta, d_theta, output_kind, out, participant, workspace
        )
    release_heap(owner)
    return total
