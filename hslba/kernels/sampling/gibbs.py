"""A chain's iterations: each participant given the population, then the population given them."""

from dataclasses import dataclass
from typing import Annotated

import numba
from numba import types

from hslba.kernels.posterior.conditionals import ConditionalContext
from hslba.kernels.runtime.compilation import CFunction, inline
from hslba.kernels.runtime.pointers import Pointer, call_address, offset_pointer
from hslba.kernels.runtime.structs import IntArray, NativeStruct
from hslba.kernels.runtime.vectors import copy_vector
from hslba.kernels.sampling.block_updates import (
    DIVERGENCES,
    EVALUATIONS,
    STATISTIC_COUNT,
    BlockSet,
)
from hslba.kernels.sampling.centered_updates import CenteredMoves

_ContextArray = Annotated[
    tuple[ConditionalContext, ...], types.Array(ConditionalContext.get_numba_type(), 1, "C")
]


@dataclass(frozen=True, eq=False)
class ChainData(NativeStruct):
    """One chain. Its contexts, one for each thread, share one position."""

    contexts: _ContextArray
    thread_offsets: IntArray  # (thread + 1,): each thread's range of participants
    population: BlockSet  # one block, or none if every coordinate belongs to a participant
    participants: BlockSet
    centered_moves: CenteredMoves
    centered_address: int  # `update_centered`, or 0 if no participant effect is pooled
    update_address: int  # `update_blocks`
    prepare_address: int  # `prepare_participant_conditionals`
    sweep_address: int  # `sweep_participants`, or its threaded version


def _sweep_participants(chain: ChainData, target_accept: float) -> float:
    """Update every participant once; they are independent given the population."""
    for thread in numba.prange(len(chain.contexts)):
        context = chain.contexts[thread]
        start = chain.thread_offsets[thread]
        stop = chain.thread_offsets[thread + 1]
        call_address(chain.prepare_address, (context,))
        arguments = (chain.participants, context, target_accept, start, stop)
        call_address(chain.update_address, arguments)
    return 0.0


sweep_participants = CFunction(_sweep_participants)
sweep_participants_in_threads = CFunction(_sweep_participants, use_cache=False, parallel=True)


@inline
def _write_statistics(chain: ChainData, out: Pointer) -> None:
    """Write the chain's statistics; the evaluations count in units of the whole data set."""
    population = chain.population.statistics
    participants = chain.participants.statistics
    participant_count = participants.shape[0]
    for column in range(STATISTIC_COUNT):
        out[column] = 0.0
        # The population's energy and log density already cover every participant.
        if column in (EVALUATIONS, DIVERGENCES) or not population.shape[0]:
            for block in range(participant_count):
                out[column] += participants[block, column]
        if column == EVALUATIONS:
            out[column] /= max(participant_count, 1)
        if population.shape[0]:
            out[column] += population[0, column]


@CFunction
def run_chain(
    chain: ChainData,
    target_accept: float,
    draw_count: int,
    thinning: int,
    positions: Pointer,
    statistics: Pointer,
) -> float:
    """Advance a chain by `draw_count` * `thinning` iterations.

    Parameters
    ----------
    chain
        The chain, whose state is updated in place.
    target_accept
        The acceptance rate that the step sizes adapt to; 0 keeps them fixed.
    draw_count, thinning
        The number of draws to write, and of iterations for each.
    positions, statistics
        (draw, coordinate) and (draw, STATISTIC_COUNT) outputs. The sums are cumulative.

    Returns
    -------
    float
        Always 0.
    """
    context = chain.contexts[0]
    size = context.position.size
    population_count = chain.population.coordinate_indices.shape[0]
    for draw in range(draw_count):
        for _ in range(thinning):
            if chain.participants.coordinate_indices.shape[0]:
                call_address(chain.sweep_address, (chain, target_accept))
            if chain.centered_address:
                stream = offset_pointer(chain.population.streams, 0)
                moves = chain.centered_moves
                call_address(
                    chain.centered_address, (moves, context, chain.prepare_address, stream)
                )
            arguments = (chain.population, context, target_accept, 0, population_count)
            call_address(chain.update_address, arguments)
        copy_vector(
            offset_pointer(positions, draw * size), offset_pointer(context.position, 0), size
        )
        _write_statistics(chain, offset_pointer(statistics, draw * STATISTIC_COUNT))
    return 0.0
