"""The search for the dominant modes of the whole posterior.

It optimizes all coefficients from several initial points. From the best result it then tries
swapped states, split and merged states, and each participant's other local modes, until nothing
improves. The search is deterministic: it does not depend on the sampler's seed.
"""

import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from hslba.engine.posterior import LogPosterior
from hslba.errors import HslbaError
from hslba.inference.checkpoints import Checkpoint
from hslba.inference.initialization.initial_points import generate_initial_points
from hslba.inference.initialization.participant_means import ParticipantMeanMap, ParticipantMeans
from hslba.inference.initialization.state_order import StateOrder
from hslba.inference.initialization.varied_points import (
    build_user_point,
    generate_random_points,
    generate_split_points,
)
from hslba.inference.whitening.block_structure import build_group_distribution
from hslba.inference.whitening.optimizer import refine_mode
from hslba.inference.whitening.whitener import WhitenedPoint, Whitener, whiten_parameters

_SCREENING_ROUND_COUNT = 2
_REFINEMENT_ROUND_COUNT = 8
_MAX_SWEEP_COUNT = 5
_RANDOM_POINTS_PER_STATE = 6  # beyond the first state
_MIN_IMPROVEMENT = 1.0  # in log density, for a candidate to replace the current mode
_MAX_LOG_MASS_GAP = 4.0  # below the best mode, for another to be returned
_MIN_MODE_DISTANCE = 3.0  # in posterior SDs along some axis, for two modes to be distinct
_MIN_TRIALS_FOR_THREADS = 5_000  # with fewer, the optimizer's Python code holds the GIL

_get_log_density = attrgetter("log_density")


class ModeSearch:
    """Finds the posterior modes of one model.

    Parameters
    ----------
    base_posterior
        From `LogPosterior.from_likelihood`.
    core_count
        The number of optimizations to run concurrently.
    checkpoint
        Stores the result of each optimization, so that a resumed search skips it.
    """

    def __init__(
        self,
        base_posterior: LogPosterior,
        core_count: int = 1,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.base_posterior = base_posterior
        self.spec = base_posterior.likelihood.spec
        self.whitener = Whitener(base_posterior)
        self.mean_map = ParticipantMeanMap(self.spec)
        self.state_order = StateOrder(self.mean_map, self.participant_indices)
        self._core_count = core_count if len(self.spec.trials) >= _MIN_TRIALS_FOR_THREADS else 1
        self._checkpoint = checkpoint or Checkpoint()

    @cached_property
    def participant_indices(self) -> np.ndarray | None:
        """(effect, participant) indices of the coefficients of one participant among several."""
        structures = self.whitener.structures
        if not structures or not structures[0].is_participant_block:
            return None
        indices = structures[0].coefficient_indices
        return indices if indices.shape[1] > 1 else None

    def find_modes(self, initvals: Sequence[Mapping[str, Any]] = ()) -> list[WhitenedPoint]:
        """Return the best mode found, and then the distinct ones of comparable mass.

        Parameters
        ----------
        initvals
            Further initial points, each as in `Model.fit`.
        """
        rng = np.random.default_rng(0)
        initial_points = list(generate_initial_points(self.base_posterior, self.mean_map))
        initial_points += self._build_user_points(initial_points[0], initvals)
        modes = self._find_local_modes(initial_points)
        local_means = [self.mean_map.compute_means(self._get_coefficients(mode)) for mode in modes]
        state_count = len(self.spec.states)
        # The initial points above sort the trials by speed, which only "guessing" declares.
        is_varied = state_count > 2 or (state_count == 2 and "guessing" not in self.spec.states)
        if is_varied:
            coefficients = self._get_coefficients(max(modes, key=_get_log_density))
            random_points = generate_random_points(self.mean_map, coefficients, rng)
            point_count = _RANDOM_POINTS_PER_STATE * (state_count - 1)
            modes += self._find_local_modes(itertools.islice(random_points, point_count))

        best_mode = self._refine_in_order(max(modes, key=_get_log_density))
        for _ in range(_MAX_SWEEP_COUNT * (state_count > 1)):
            coefficients = self._get_coefficients(best_mode)
            swapped_means = list(self.mean_map.generate_state_swaps(coefficients))
            points = [
                self.mean_map.shift_to_target_means(coefficients, means, shift_population=True)
                for means in swapped_means
            ]
            points += self._select_participant_modes(best_mode, [*swapped_means, *local_means])
            if is_varied:
                points += generate_split_points(self.mean_map, coefficients, rng)
            modes += (candidates := self._find_local_modes(points))
            candidate = max(candidates, key=_get_log_density, default=best_mode)
            if candidate.log_density < best_mode.log_density + _MIN_IMPROVEMENT:
                break
            best_mode = self._refine_in_order(candidate)
        return self._select_distinct_modes(best_mode, modes)

    def compute_participant_log_densities(self, unconstrained: np.ndarray) -> np.ndarray:
        """Compute the terms of the log posterior that depend on each participant's coefficients.

        Parameters
        ----------
        unconstrained
            (coefficient,) unconstrained values.

        Returns
        -------
        numpy.ndarray
            (participant,) log densities, up to terms in the other coefficients.
        """
        layout = self.spec.coefficient_layout
        structure = self.whitener.structures[0]
        coefficients = self.base_posterior.compute_coefficients(unconstrained)
        log_priors = np.pad(
            layout.prior_table.compute_log_density(layout.transform_to_prior_scale(coefficients)),
            (0, layout.coefficient_count - layout.non_group_count),
        )
        log_likelihoods = self.base_posterior.likelihood.compute_participant_log_likelihoods(
            self.spec.cell_design.compute_theta(coefficients)
        )
        return (
            log_likelihoods
            + log_priors[structure.coefficient_indices].sum(axis=0)
            + build_group_distribution(structure).compute_log_kernel(coefficients)
        )

    def _get_coefficients(self, mode: WhitenedPoint) -> np.ndarray:
        return self.base_posterior.compute_coefficients(mode.unconstrained)

    def _build_user_points(
        self, default_point: np.ndarray, initvals: Sequence[Mapping[str, Any]]
    ) -> list[np.ndarray]:
        coefficients = self.base_posterior.compute_coefficients(default_point)
        points = [build_user_point(self.mean_map, coefficients, values) for values in initvals]
        if not all(np.isfinite(self.base_posterior(point)[0]) for point in points):
            raise HslbaError(
                "The data are impossible at `initvals`, as when `lapse` is 0 and `tau` exceeds the "
                "fastest response time."
            )
        return points

    def _optimize_point(
        self, unconstrained: np.ndarray, max_rounds: int, active_indices: np.ndarray | None = None
    ) -> WhitenedPoint:
        """Optimize from `unconstrained`, unless the checkpoint has the result."""
        is_whole = active_indices is None
        digest = hashlib.sha256(unconstrained.tobytes()).hexdigest()[:16]
        group = f"search {digest} {max_rounds} {is_whole}"
        if stored := self._checkpoint.get_group(group):
            return self.whitener.build_whitened_point(stored["mode"], is_whole)
        point = self.whitener.build_whitened_point(unconstrained, is_whole)
        mode = refine_mode(self.whitener, point, max_rounds, active_indices)
        self._checkpoint.set_group(group, {"mode": mode.unconstrained})
        self._checkpoint.save_if_due()
        return mode

    def _find_local_modes(
        self, initial_points: Iterable[np.ndarray], active_indices: np.ndarray | None = None
    ) -> list[WhitenedPoint]:
        """Optimize briefly from each initial point that has a finite log density."""
        points = [point for point in initial_points if np.isfinite(self.base_posterior(point)[0])]

        def optimize_briefly(point: np.ndarray) -> WhitenedPoint:
            return self._optimize_point(point, _SCREENING_ROUND_COUNT, active_indices)

        if self._core_count == 1:
            return list(map(optimize_briefly, points))
        with ThreadPoolExecutor(self._core_count) as pool:
            return list(pool.map(optimize_briefly, points))

    def _refine_in_order(self, mode: WhitenedPoint) -> WhitenedPoint:
        """Optimize to convergence, with exchangeable states in their canonical order."""
        mode = self._optimize_point(mode.unconstrained, _REFINEMENT_ROUND_COUNT)
        coefficients = self._get_coefficients(mode)
        if self.state_order.is_ordered(coefficients).all():
            return mode
        point = self.state_order.sort_states(coefficients)
        if not np.isfinite(self.base_posterior(point)[0]):
            return mode
        return self._optimize_point(point, _REFINEMENT_ROUND_COUNT)

    def _select_distinct_modes(
        self, best_mode: WhitenedPoint, candidates: list[WhitenedPoint]
    ) -> list[WhitenedPoint]:
        """Return `best_mode`, and the candidates of comparable mass that are other modes."""
        # Modes that differ in single participants are left to the sampler's own search.
        indices = np.arange(best_mode.position.size)
        if self.participant_indices is not None:
            indices = np.setdiff1d(indices, self.participant_indices)

        def is_distinct(candidate: WhitenedPoint) -> bool:
            return all(
                abs(whiten_parameters(mode.log_posterior, candidate.unconstrained) - mode.position)[
                    indices
                ].max(initial=0)
                > _MIN_MODE_DISTANCE
                for mode in modes
            )

        modes = [best_mode]
        min_log_density = best_mode.log_density - _MAX_LOG_MASS_GAP
        for candidate in sorted(candidates, key=_get_log_density, reverse=True):
            if candidate.log_density > min_log_density and is_distinct(candidate):
                mode = self._refine_in_order(candidate)
                coefficients = map(self._get_coefficients, (mode, best_mode))
                has_same_labels = self.state_order.has_same_labels(*coefficients).all()
                if mode.log_density > min_log_density and has_same_labels and is_distinct(mode):
                    modes.append(mode)
        return sorted(modes, key=_get_log_density, reverse=True)

    def _select_participant_modes(
        self, best_mode: WhitenedPoint, candidate_means: list[ParticipantMeans]
    ) -> list[np.ndarray]:
        """Return the point with each participant's best local mode, or none if none improves."""
        indices = self.participant_indices
        if indices is None:
            return []
        current = best_mode.unconstrained
        coefficients = self._get_coefficients(best_mode)
        initial_points = np.tile(current, (len(candidate_means), 1))
        for point, means in zip(initial_points, candidate_means, strict=True):
            shifted = self.mean_map.shift_to_target_means(
                coefficients, means, shift_population=False
            )
            point[indices] = shifted[indices]
        local_modes = self._find_local_modes(initial_points, indices)
        candidates = np.array([current, *(mode.unconstrained for mode in local_modes)])
        log_densities = np.array(
            [self.compute_participant_log_densities(candidate) for candidate in candidates]
        )
        log_densities[0] += _MIN_IMPROVEMENT
        best_candidates = log_densities.argmax(axis=0)
        combined = current.copy()
        combined[indices] = candidates[best_candidates, indices]
        return [combined] if best_candidates.any() else []
