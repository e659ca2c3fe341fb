"""The partition of a model's coordinates into the population's block and the participants'."""

import functools

import numpy as np

from hslba.inference.gibbs.centered_moves import build_centered_moves
from hslba.inference.gibbs.chains import PARTICIPANTS, POPULATION
from hslba.inference.gibbs.components import (
    MAX_LOG_MASS_GAP,
    Components,
    find_components,
)
from hslba.inference.gibbs.conditionals import Conditionals, Points
from hslba.inference.initialization.mode_search import ModeSearch
from hslba.inference.whitening.block_structure import MAX_DENSE_SIZE
from hslba.inference.whitening.whitener import whiten_parameters
from hslba.kernels.sampling.centered_updates import CenteredMoves

_ORDER_PENALTY = 1e3  # on the log density of a mode that only permutes labels


class GibbsBlocks:
    """A model's blocks, in the coordinates that are whitened at one point.

    The *multimodal* set is the one that has mixtures and makes jumps: the participants if there are
    several with coefficients of their own, or else the population if it is small.

    Parameters
    ----------
    search
        The model's mode search.
    anchor_draws
        The (draw, coefficient) unconstrained values at which to whiten.
    core_count
        The number of threads for the search.
    """

    def __init__(self, search: ModeSearch, anchor_draws: np.ndarray, core_count: int) -> None:
        self.search = search
        self.anchor_draws = anchor_draws
        self.anchor = search.whitener.build_whitened_point(anchor_draws)
        self.core_count = core_count
        coefficient_count = self.anchor.position.size
        self.log_posterior = log_posterior = self.anchor.log_posterior
        layout = search.spec.coefficient_layout
        participant_indices = search.participant_indices
        self.conditionals: dict[str, Conditionals] = {}
        self.multimodal_name = POPULATION if coefficient_count <= MAX_DENSE_SIZE else None
        population = np.arange(coefficient_count)
        if participant_indices is not None and self._are_independent(participant_indices):
            self.multimodal_name = PARTICIPANTS
            population = np.setdiff1d(population, participant_indices)
            conditioning = population[population < layout.non_group_count][:MAX_DENSE_SIZE]
            self.conditionals[PARTICIPANTS] = Conditionals(
                log_posterior, participant_indices.T, True, conditioning, core_count
            )
        # The effects of a second factor are correlated with the participants', so all move jointly.
        self.is_joint = len(search.whitener.structures) > 1 or self.multimodal_name is None
        self.dense_count = int((population < layout.non_group_count).sum())
        if self.is_joint:
            population = np.append(
                population, np.setdiff1d(np.arange(coefficient_count), population)
            )
        if population.size:
            self.conditionals[POPULATION] = Conditionals(
                log_posterior, population[None], False, population[:0], core_count
            )

    @property
    def has_hierarchy(self) -> bool:
        """Whether there are blocks of both the population and the participants."""
        return len(self.conditionals) == 2

    @functools.cached_property
    def centered_moves(self) -> CenteredMoves | None:
        """The population's likelihood-free moves, if participants' effects are pooled."""
        if self.has_hierarchy and self.log_posterior.data.blocks[0].pooled_effects.size:
            return build_centered_moves(self.log_posterior)
        return None

    def whiten_draws(self, unconstrained: np.ndarray) -> np.ndarray:
        """Return the positions of (..., coefficient) `unconstrained` values."""
        whiten_draw = functools.partial(whiten_parameters, self.log_posterior)
        return np.apply_along_axis(whiten_draw, -1, unconstrained)

    def fit_components(
        self, position: np.ndarray, maxima: Points, max_gap: float = MAX_LOG_MASS_GAP
    ) -> Components:
        """Return the Laplace approximations at `maxima`, less those that only permute labels."""
        conditionals = self.conditionals[str(self.multimodal_name)]
        order = self.search.state_order
        if order.has_fixed_labels and (
            order.is_by_participant or not conditionals.is_by_participant
        ):
            maxima = maxima.drop_duplicates()
            reference = self.log_posterior.compute_coefficients(self.anchor.position)
            ranks = np.arange(len(maxima.blocks)) - np.searchsorted(maxima.blocks, maxima.blocks)
            for rank in range(ranks.max() + 1):
                rows = np.flatnonzero(ranks == rank)
                point = position.copy()
                point[conditionals.coordinate_indices[maxima.blocks[rows]]] = maxima.values[rows]
                coefficients = self.log_posterior.compute_coefficients(point)
                is_ordered = order.has_same_labels(coefficients, reference)
                maxima.log_densities[rows] -= _ORDER_PENALTY * ~is_ordered[maxima.blocks[rows]]
        return find_components(conditionals, position, maxima, max_gap)

    def _are_independent(self, participant_indices: np.ndarray) -> bool:
        """Whether no intercept outside a participant's block is centered on a slope within it."""
        owners = np.full(self.anchor.position.size, -1)
        owners[participant_indices] = np.arange(participant_indices.shape[1])
        intercept_owners, slope_owners = owners[self.log_posterior.data.centering_indices.T]
        return bool(((slope_owners < 0) | (slope_owners == intercept_owners)).all())
