"""The default sampler: warm-up windows, then longer and longer runs until one has converged."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from tqdm import tqdm

from hslba.engine.posterior import LogPosterior
from hslba.inference.checkpoints import Arrays, Checkpoint
from hslba.inference.convergence import compute_shortfall
from hslba.inference.gibbs.blocks import GibbsBlocks
from hslba.inference.gibbs.chains import ChainRunner, Window, WindowDraws
from hslba.inference.gibbs.tuning import Tuning
from hslba.inference.gibbs.warmup import draw_initial_positions, find_initial_tunings, retune_blocks
from hslba.inference.initialization.mode_search import ModeSearch
from hslba.inference.result import InferenceResult
from hslba.inference.settings import InferenceSettings
from hslba.kernels.sampling.block_updates import DIVERGENCES, ENERGY, EVALUATIONS, LOG_DENSITY

MAX_THINNING = 32
_TARGET_ACCEPT = 0.8
# The proportion of `tune` in each warm-up window. All but the last end with a new tuning.
_WARMUP_PROPORTIONS = 0.3, 0.5, 0.2
_LAST_WARMUP_STAGE = len(_WARMUP_PROPORTIONS) - 1
# A run that misses the thresholds by at most this factor is doubled. A worse one becomes warm-up.
_MAX_EXTENDED_SHORTFALL = 2.0
_MAX_RESTART_THINNING = MAX_THINNING // 2
_MAX_THINNING_FACTOR = 4
_SUMMED_COLUMNS = [EVALUATIONS, DIVERGENCES]


@dataclass(frozen=True, eq=False)
class _SamplerState:
    """All that the next window of iterations depends on."""

    anchor_draws: np.ndarray  # the unconstrained values at which the coordinates are whitened
    positions: np.ndarray  # (chain, coordinate)
    tunings: dict[str, Tuning]
    stage: int = 0  # an index into the warm-up windows; beyond them, sampling
    warmup_count: int = 0  # iterations of each chain before the current run
    window_index: int = 0
    thinning: int = 1
    iteration_count: int = 0  # of each chain, in all earlier windows
    # (chain, draw, ...): the first half of a run that is being doubled, at the new thinning.
    kept_positions: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 0)))
    kept_statistics: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 0)))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> _SamplerState:
        groups: dict[str, Arrays] = {}
        for key, array in arrays.items():
            group, _, name = key.rpartition("/")
            groups.setdefault(group, {})[name] = array
        fields: dict[str, Any] = {
            name: x if x.ndim else x.item() for name, x in groups.pop("").items()
        }
        return cls(tunings={name: Tuning.from_arrays(x) for name, x in groups.items()}, **fields)

    def to_arrays(self) -> Arrays:
        arrays = {name: np.asarray(x) for name, x in vars(self).items() if name != "tunings"}
        for group, tuning in self.tunings.items():
            arrays |= {f"{group}/{name}": x for name, x in tuning.to_arrays().items()}
        return arrays


def run_method(base_posterior: LogPosterior, settings: InferenceSettings) -> InferenceResult:
    """Sample by Hamiltonian Monte Carlo within Gibbs, with jumps between modes.

    Parameters
    ----------
    base_posterior
        From `LogPosterior.from_likelihood`.
    settings
        The settings of `Model.fit`.

    Returns
    -------
    InferenceResult
        The last run's draws, which all come from one fixed transition kernel.
    """
    checkpoint = Checkpoint(settings.checkpoint)
    if checkpoint.path:
        checkpoint.require_identity(settings.get_identity(base_posterior.likelihood.spec))
    search = ModeSearch(base_posterior, settings.cores, checkpoint)
    try:
        with tqdm(
            total=settings.chains * (settings.tune + settings.draws),
            desc="Searching for modes",
            disable=not settings.progressbar,
        ) as progress_bar:
            return _sample_until_converged(search, settings, checkpoint, progress_bar)
    except KeyboardInterrupt:
        checkpoint.save_file()
        raise


def _sample_until_converged(
    search: ModeSearch, settings: InferenceSettings, checkpoint: Checkpoint, progress_bar: tqdm
) -> InferenceResult:
    if arrays := checkpoint.get_group("state"):
        state = _SamplerState.from_arrays(arrays)
        blocks = GibbsBlocks(search, state.anchor_draws, settings.cores)
    else:
        blocks, state = _initialize_state(search, settings, checkpoint)
        checkpoint.set_group("state", state.to_arrays(), is_exclusive=True)
    progress_bar.update(settings.chains * state.iteration_count)

    concurrent_count = min(settings.cores, settings.chains)
    thread_count = settings.cores // concurrent_count

    while True:
        rng = np.random.default_rng([settings.random_seed, 1 + state.window_index])
        window = _plan_window(state, settings, progress_bar)
        threaded = blocks.log_posterior.enable_threads(thread_count, concurrent_count)
        runner = ChainRunner(
            blocks.conditionals,
            threaded,
            blocks.centered_moves,
            concurrent_count,
            checkpoint,
            progress_bar,
        )
        draws = runner.run_window(window, state.tunings, state.positions, rng)
        state = dataclasses.replace(
            state,
            positions=draws.positions[:, -1].copy(),
            window_index=state.window_index + 1,
            iteration_count=state.iteration_count + window.draw_count * window.thinning,
        )
        if state.stage <= _LAST_WARMUP_STAGE:
            blocks, state = _adapt_state(blocks, state, draws, checkpoint, rng)
        else:
            draws = _prepend_kept_draws(state, draws)
            coefficients = blocks.log_posterior.compute_coefficients(draws.positions)
            shortfall = compute_shortfall(search.mean_map, coefficients)
            if 1 < shortfall <= _MAX_EXTENDED_SHORTFALL and 2 * state.thinning <= MAX_THINNING:
                state = _double_run(state, draws)
            elif shortfall > 1 and state.thinning < _MAX_RESTART_THINNING:
                factor = min(math.ceil(shortfall), _MAX_THINNING_FACTOR)
                thinning = min(state.thinning * factor, _MAX_RESTART_THINNING)
                blocks, state = _adapt_state(blocks, state, draws, checkpoint, rng)
                state = dataclasses.replace(state, thinning=thinning)
            else:
                checkpoint.save_file()
                return InferenceResult(coefficients, _build_statistics(draws, state))
            del coefficients
        del draws  # before the next window allocates its own
        checkpoint.set_group("state", state.to_arrays(), is_exclusive=True)


def _adapt_state(
    blocks: GibbsBlocks,
    state: _SamplerState,
    draws: WindowDraws,
    checkpoint: Checkpoint,
    rng: np.random.Generator,
) -> tuple[GibbsBlocks, _SamplerState]:
    """Tune to a window's `draws`, which become warm-up, and go to the next stage.

    After a failed run, that is the last warm-up stage, in which the step sizes adapt again.
    """
    tunings = {
        name: dataclasses.replace(tuning, step_sizes=draws.step_sizes[name])
        for name, tuning in state.tunings.items()
    }
    positions = state.positions
    if state.stage != _LAST_WARMUP_STAGE:
        transient_count = draws.positions.shape[1] // 3 if state.stage == 0 else 0
        is_thorough = state.stage == 0 or state.stage > _LAST_WARMUP_STAGE
        blocks, tunings, positions = retune_blocks(
            blocks, tunings, draws.positions[:, transient_count:], is_thorough, checkpoint, rng
        )
    return blocks, _SamplerState(
        anchor_draws=blocks.anchor_draws,
        positions=positions,
        tunings=tunings,
        stage=state.stage + 1 if state.stage <= _LAST_WARMUP_STAGE else _LAST_WARMUP_STAGE,
        warmup_count=state.iteration_count,
        window_index=state.window_index,
        thinning=state.thinning,
        iteration_count=state.iteration_count,
    )


def _double_run(state: _SamplerState, draws: WindowDraws) -> _SamplerState:
    """Keep every second draw, back from the last, as the first half of a run twice as long."""
    kept = slice(1 + draws.positions.shape[1] % 2, None, 2)
    return dataclasses.replace(
        state,
        thinning=2 * state.thinning,
        kept_positions=draws.positions[:, kept].copy(),
        kept_statistics=draws.statistics[:, kept].copy(),
    )


def _prepend_kept_draws(state: _SamplerState, draws: WindowDraws) -> WindowDraws:
    if not state.kept_positions.size:
        return draws
    statistics = draws.statistics.copy()
    statistics[..., _SUMMED_COLUMNS] += state.kept_statistics[:, -1:, _SUMMED_COLUMNS]
    return draws._replace(
        positions=np.concatenate([state.kept_positions, draws.positions], axis=1),
        statistics=np.concatenate([state.kept_statistics, statistics], axis=1),
    )


def _initialize_state(
    search: ModeSearch, settings: InferenceSettings, checkpoint: Checkpoint
) -> tuple[GibbsBlocks, _SamplerState]:
    """Search for the modes of the posterior and of each block, and spread the chains over them."""
    modes = checkpoint.get_or_compute(
        "modes",
        lambda: {
            "modes": np.array([x.unconstrained for x in search.find_modes(settings.initvals)])
        },
    )["modes"]
    rng = np.random.default_rng([settings.random_seed, 0])
    blocks = GibbsBlocks(search, modes[0], settings.cores)
    tunings = find_initial_tunings(blocks, modes, checkpoint, rng)
    positions = draw_initial_positions(blocks, modes, tunings, settings.chains, rng)
    return blocks, _SamplerState(modes[0], positions, tunings)


def _plan_window(state: _SamplerState, settings: InferenceSettings, progress_bar: tqdm) -> Window:
    """Return the window of `state.stage`, and show it in the progress bar."""
    lengths = [math.ceil(settings.tune * proportion) for proportion in _WARMUP_PROPORTIONS]
    draw_count = settings.draws - state.kept_positions.shape[1]
    remaining_count = sum(lengths[state.stage :]) + draw_count * state.thinning
    progress_bar.total = settings.chains * (state.iteration_count + remaining_count)
    if state.stage > _LAST_WARMUP_STAGE:
        suffix = f", thinned by {state.thinning}" if state.thinning > 1 else ""
        progress_bar.set_description(f"Sampling{suffix}")
        return Window(draw_count, state.thinning, 0.0)
    progress_bar.set_description("Warming up")
    target_accept = settings.sampler_options.get("target_accept", _TARGET_ACCEPT)
    return Window(lengths[state.stage], 1, float(target_accept))


def _build_statistics(draws: WindowDraws, state: _SamplerState) -> xr.Dataset:
    """Return the group `sample_stats`. A draw is divergent if any trajectory before it was."""
    increments = np.diff(draws.statistics, axis=1, prepend=0)
    variables = {
        "diverging": increments[..., DIVERGENCES] > 0,
        "n_steps": increments[..., EVALUATIONS],
        "energy": draws.statistics[..., ENERGY],
        "logp": draws.statistics[..., LOG_DENSITY],
    }
    chain_count, draw_count, _ = increments.shape
    return xr.Dataset(
        {name: (("chain", "draw"), values) for name, values in variables.items()},
        {"chain": np.arange(chain_count), "draw": np.arange(draw_count)},
        {"thinning": state.thinning, "warmup_iterations": state.warmup_count},
    )
