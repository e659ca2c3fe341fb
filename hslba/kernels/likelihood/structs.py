"""The likelihood's input data, output kinds and workspace.

Trials with the same cells, response time and response are one *observation*, evaluated once. A
*segment* is a range of observations that one call of a family evaluates, and a *slot* is a
parameter as one state uses it.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from hslba.kernels.emissions.emission import TILE_SIZE
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.pointers import Pointer, slice_pointer
from hslba.kernels.runtime.structs import (
    FloatArray,
    IndexArray,
    IndexArray2D,
    IntArray,
    IntArray2D,
    NativeStruct,
)


class LikelihoodOutput(IntEnum):
    """What the likelihood writes to `out`, besides adding its gradient to `d_theta`."""

    PARTICIPANT_TOTALS = 0  # (participant,): log-likelihoods
    STATE_PROBABILITIES = 1  # (trial, state + 1): P(state | all trials), then P(lapse | all trials)
    EMISSION_DENSITIES = 2  # (trial, state): up to a factor per trial
    LEAVE_ONE_OUT = 3  # (trial,): log p(trial | all other trials)
    ONE_STEP_AHEAD = 4  # (trial,): log p(trial | earlier trials)


@dataclass(frozen=True, eq=False)
class LikelihoodData(NativeStruct):
    """A data set, arranged for the likelihood."""

    trial_offsets: IntArray  # (participant + 1,)
    observation_offsets: IntArray  # (participant + 1,)
    segment_offsets: IntArray  # (participant + 1,)
    slot_offsets: IntArray  # (state + 1,): a state's slots are its family's parameters, then lapse
    # (trial,): the index within the participant; one past the last if the trial is excluded
    trial_to_observation: IndexArray
    transition_cells: IndexArray2D  # (trial, column): see `hmm.transitions`
    trial_indices: IndexArray  # 0, 1, 2, ..., for the participant with the most trials
    rt: FloatArray  # (observation,), as are the next four
    correct: FloatArray
    side: FloatArray
    lapse_density: FloatArray
    multiplicity: FloatArray  # the number of trials with this observation; 0 for padding
    segments: IntArray2D  # (segment, 3): SegmentKind, start within the participant, length
    # (segment, slot): the segment's one cell, or ~offset in `cell_indices` of one per observation
    cell_references: IntArray2D
    cell_indices: IndexArray
    is_estimated: IntArray  # (slot,): whether the gradient is needed
    emission_addresses: IntArray2D  # (state, SegmentKind): the family's segment function
    forward_backward_address: int
    choice_count: int
    max_observation_count: int  # of a participant
    max_slot_count: int  # of a state
    thread_count: int  # for `parallel.compute_threaded_log_likelihood`, as is the next
    likelihood_address: int


class LikelihoodWorkspace(NamedTuple):
    """The working memory for one participant."""

    parameter_rows: Pointer  # (slot, TILE_SIZE): the parameters of a segment
    tiles: Pointer  # (tile, state, row, TILE_SIZE)
    log_scale: Pointer  # (observation,): the log of the factor taken out of `density`
    density: Pointer  # (state, row_stride)
    d_density: Pointer  # (state, row_stride)
    filtered: Pointer  # (1 + trial, state + 1)
    row_stride: int
    state_count: int
    tile_stride: int  # floats in one state's tile


@inline
def get_tile(workspace: LikelihoodWorkspace, state: int, observation: int) -> Pointer:
    """Return a pointer to the column of `observation` in the first row of a state's tile."""
    tile_index, column = divmod(observation, TILE_SIZE)
    offset = (tile_index * workspace.state_count + state) * workspace.tile_stride + column
    return slice_pointer(workspace.tiles, offset, workspace.tile_stride - column)
