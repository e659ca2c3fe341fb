"""Running all chains through one window of iterations, in threads, with a checkpoint."""

import dataclasses
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hslba.engine.posterior import LogPosterior
from hslba.inference.checkpoints import Checkpoint
from hslba.inference.gibbs.conditionals import Conditionals
from hslba.inference.gibbs.tuning import Tuning
from hslba.kernels.posterior.conditionals import prepare_participant_conditionals
from hslba.kernels.sampling.block_updates import (
    JUMPS,
    STATISTIC_COUNT,
    BlockSet,
    update_blocks,
)
from hslba.kernels.sampling.centered_updates import CenteredMoves, update_centered
from hslba.kernels.sampling.gibbs import (
    ChainData,
    run_chain,
    sweep_participants,
    sweep_participants_in_threads,
)

_CHUNK_SECONDS = 0.2  # the delay of an interrupt, and of the progress bar
_CHAIN_STATE_FIELDS = ("step_sizes", "adaptation_counts", "streams", "statistics")
_NO_MOVES = CenteredMoves(np.empty(0), np.empty((0, 0, 0)), np.empty((0, 0)))

POPULATION = "population"
PARTICIPANTS = "participants"


class Window(NamedTuple):
    """A run of iterations with one tuning."""

    draw_count: int
    thinning: int
    target_accept: float  # 0 keeps the step sizes fixed


class WindowDraws(NamedTuple):
    """The output of a window."""

    positions: np.ndarray  # (chain, draw, coordinate)
    statistics: np.ndarray  # (chain, draw, STATISTIC_COUNT); the sums are cumulative
    step_sizes: dict[str, np.ndarray]  # by block set: (component,) means over the chains


@dataclass(frozen=True, eq=False)
class ChainRunner:
    """The block sets by name, and how to run their chains."""

    conditionals: dict[str, Conditionals]
    log_posterior: LogPosterior  # theirs, with the threads of one chain
    centered_moves: CenteredMoves | None
    concurrent_chain_count: int
    checkpoint: Checkpoint
    progress_bar: Any

    def run_window(
        self,
        window: Window,
        tunings: dict[str, Tuning],
        initial_positions: np.ndarray,
        rng: np.random.Generator,
    ) -> WindowDraws:
        """Run a chain from each of (chain, coordinate) `initial_positions`, or resume it."""
        chains = [
            self._build_chain(tunings, position.copy(), rng) for position in initial_positions
        ]
        shape = (len(chains), window.draw_count)
        outputs = self.checkpoint.get_or_compute(
            "window",
            lambda: {
                "positions": np.zeros((*shape, initial_positions.shape[1])),
                "statistics": np.zeros((*shape, STATISTIC_COUNT)),
            },
        )
        is_cancelled = threading.Event()
        with ThreadPoolExecutor(self.concurrent_chain_count) as pool:
            try:
                running = {
                    pool.submit(self._advance_chain, index, chain, window, outputs, is_cancelled)
                    for index, chain in enumerate(chains)
                }
                while running:
                    finished, running = wait(running, _CHUNK_SECONDS, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    self.checkpoint.save_if_due()
            finally:
                is_cancelled.set()

        step_sizes = {}
        for name in tunings:
            block_sets = [getattr(chain, name) for chain in chains]
            weights = [blocks.adaptation_counts + 1e-9 for blocks in block_sets]
            log_step_sizes = [np.log(blocks.step_sizes) for blocks in block_sets]
            step_sizes[name] = np.exp(np.average(log_step_sizes, axis=0, weights=weights))
        return WindowDraws(outputs["positions"], outputs["statistics"], step_sizes)

    def _advance_chain(
        self,
        index: int,
        chain: ChainData,
        window: Window,
        outputs: dict[str, np.ndarray],
        is_cancelled: threading.Event,
    ) -> None:
        """Run one chain in chunks, whose lengths do not affect the draws."""
        draw_index = np.zeros((), int)
        state = {"position": chain.contexts[0].position, "draw_index": draw_index}
        for name in self.conditionals:
            blocks = getattr(chain, name)
            state |= {f"{name}_{field}": getattr(blocks, field) for field in _CHAIN_STATE_FIELDS}
        for name, array in self.checkpoint.get_group(f"chain {index}").items():
            state[name][...] = array
        self.progress_bar.update(int(draw_index) * window.thinning)

        chunk_length = 1
        while draw_index < window.draw_count and not is_cancelled.is_set():
            start_time = time.perf_counter()
            count = min(chunk_length, window.draw_count - int(draw_index))
            positions = outputs["positions"][index, draw_index:]
            statistics = outputs["statistics"][index, draw_index:]
            run_chain(chain, window.target_accept, count, window.thinning, positions, statistics)
            draw_index += count
            self.checkpoint.set_group(f"chain {index}", {k: x.copy() for k, x in state.items()})
            self.progress_bar.update(count * window.thinning)
            draw_seconds = (time.perf_counter() - start_time) / count
            chunk_length = max(1, min(int(_CHUNK_SECONDS / draw_seconds), 16 * count))

    def _build_chain(
        self, tunings: dict[str, Tuning], position: np.ndarray, rng: np.random.Generator
    ) -> ChainData:
        block_sets = {
            name: _build_block_set(self.conditionals[name], tuning, rng)
            for name, tuning in tunings.items()
        }
        population = self.conditionals.get(POPULATION)
        conditionals = self.conditionals[PARTICIPANTS if PARTICIPANTS in tunings else POPULATION]
        conditionals = dataclasses.replace(conditionals, log_posterior=self.log_posterior)
        likelihood_data = self.log_posterior.data.likelihood_data
        thread_count = likelihood_data.thread_count if PARTICIPANTS in tunings else 1
        costs = np.diff(likelihood_data.trial_offsets)
        if PARTICIPANTS in tunings:
            move_counts = tunings[PARTICIPANTS].move_counts
            costs = costs * (move_counts.sum(axis=1) + move_counts[:, JUMPS] / 2)
        quantiles = np.linspace(0, costs.sum(), thread_count + 1)
        sweep = sweep_participants_in_threads if thread_count > 1 else sweep_participants
        return ChainData(
            contexts=tuple(
                conditionals.build_context(position, population) for _ in range(thread_count)
            ),
            thread_offsets=np.searchsorted(np.cumsum(costs) - costs / 2, quantiles),
            population=block_sets.get(POPULATION) or block_sets[PARTICIPANTS].remove_blocks(),
            participants=block_sets.get(PARTICIPANTS) or block_sets[POPULATION].remove_blocks(),
            centered_moves=self.centered_moves or _NO_MOVES,
            centered_address=update_centered.address if self.centered_moves else 0,
            update_address=update_blocks.address,
            prepare_address=prepare_participant_conditionals.address,
            sweep_address=sweep.address,
        )


def _build_block_set(
    conditionals: Conditionals, tuning: Tuning, rng: np.random.Generator
) -> BlockSet:
    components = tuning.components
    return BlockSet(
        coordinate_indices=conditionals.coordinate_indices,
        target_address=conditionals.target_address,
        mixtures=components.build_struct(conditionals.conditioning_indices, tuning.scales),
        path_lengths=components.path_lengths,
        move_counts=tuning.move_counts,
        step_sizes=tuning.step_sizes.copy(),
        adaptation_counts=np.zeros(components.blocks.size),
        streams=rng.integers(-(2**63), 2**63, conditionals.block_count),
        statistics=np.zeros((conditionals.block_count, STATISTIC_COUNT)),
    )
