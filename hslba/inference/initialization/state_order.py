"""A canonical order for states that the model treats alike: slowest first.

Permuting such states leaves the posterior unchanged, so without an order every chain could give
them other names.
"""

import math

import numpy as np

from hslba.inference.initialization.participant_means import ParticipantMeanMap, ParticipantMeans
from hslba.specification.parameters.state_parameters import PI, RHO, SWITCH, StateParameter
from hslba.specification.priors.resolver import PAPER_PRESET


class StateOrder:
    """Sorts each group of exchangeable states by median response time.

    Participants share one order if any parameter of those states is pooled or shared among them.
    Otherwise each participant's posterior has its own symmetry, and so its own order.
    """

    def __init__(
        self, mean_map: ParticipantMeanMap, participant_indices: np.ndarray | None
    ) -> None:
        self._mean_map = mean_map
        self._spec = spec = mean_map.spec
        self._groups = [list(map(spec.states.index, group)) for group in spec.exchangeable_states]
        # The paper's analysis discards fits with swapped labels, though its priors allow them.
        is_paper = spec.options.priors == PAPER_PRESET
        self._unswapped_groups = [list(range(len(spec.states)))] if is_paper else self._groups
        states = {spec.states[index] for group in self._unswapped_groups for index in group}
        own_indices = [
            block.indices.ravel()
            for block in spec.coefficient_layout.blocks
            if block.state_parameter and block.state_parameter.state in states
        ]
        self.is_by_participant = bool(
            states
            and participant_indices is not None
            and np.isin(np.concatenate([[], *own_indices]), participant_indices).all()
        )

    @property
    def has_fixed_labels(self) -> bool:
        """Whether modes that only permute the labels of some states are excluded."""
        return bool(self._unswapped_groups)

    def has_same_labels(self, coefficients: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return a (participant,) mask of those whose labels are not swapped from `reference`."""
        permutations = (
            self._sort_groups(x, self._unswapped_groups) for x in (coefficients, reference)
        )
        return np.equal(*permutations).all(axis=0)

    def find_permutations(self, coefficients: np.ndarray) -> np.ndarray:
        """Return (state, participant) indices of the state that should take each position."""
        return self._sort_groups(coefficients, self._groups)

    def _sort_groups(self, coefficients: np.ndarray, groups: list[list[int]]) -> np.ndarray:
        spec = self._spec
        shape = len(spec.states), len(spec.trials.participants)
        permutations = np.repeat(np.arange(shape[0])[:, None], shape[1], axis=1)
        means = self._mean_map.compute_means(coefficients)
        for group in groups:
            medians = np.array([self._compute_median_rts(means, spec.states[i]) for i in group])
            if not self.is_by_participant:
                medians = np.median(medians, axis=1, keepdims=True)
            permutations[group] = np.array(group)[np.argsort(-medians, axis=0, kind="stable")]
        return permutations

    def is_ordered(self, coefficients: np.ndarray) -> np.ndarray:
        """Return a (participant,) mask of those whose states are in the canonical order."""
        return (np.diff(self.find_permutations(coefficients), axis=0) == 1).all(axis=0)

    def estimate_log_copy_count(self, draws: np.ndarray) -> float:
        """Return the log ratio of the whole posterior's mass to that which `draws` cover.

        The canonical order holds on one of the posterior's symmetric copies. The (draw,
        coefficient) `draws` cover more than that copy if the chains switch labels.
        """
        if not self._groups:
            return 0.0
        permutations = np.array([self.find_permutations(draw) for draw in draws])
        log_copy_count = sum(math.lgamma(len(group) + 1) for group in self._groups)
        total = 0.0
        for participant in range(permutations.shape[-1] if self.is_by_participant else 1):
            counts = np.unique(permutations[..., participant], axis=0, return_counts=True)[1]
            total += log_copy_count + math.log(counts.max() / len(draws))
        return total

    def sort_states(self, coefficients: np.ndarray) -> np.ndarray:
        """Return unconstrained values at, or near, the ordered copy of `coefficients`."""
        spec = self._spec
        permutations = self.find_permutations(coefficients)
        means = self._mean_map.compute_means(coefficients)
        participants = np.arange(permutations.shape[1])
        targets = {}
        exchanged = coefficients.copy()
        for index, state in enumerate(spec.states):
            for parameter in self._get_own_parameters(state):
                sources = [self._find_counterpart(parameter, other) for other in spec.states]
                candidates = np.array([means.get(source, means[parameter]) for source in sources])
                targets[parameter] = candidates[permutations[index], participants]
                if not self.is_by_participant:  # slopes and group SDs move with the state
                    source = sources[permutations[index, 0]]
                    exchanged[self._get_indices(parameter)] = coefficients[
                        self._get_indices(source)
                    ]

        # `pi` and `switch` are logits against the last state or destination, which has changed.
        logits = {
            parameter.state: mean
            for parameter, mean in means.items()
            if parameter.parameter in (PI, SWITCH)
        }
        zeros = np.zeros(participants.size)
        initial = np.array([logits.get(state, zeros) for state in spec.states])
        initial = initial[permutations, participants]
        switches = np.array(
            [[logits.get(f"{a}>{b}", zeros) for b in spec.states] for a in spec.states]
        )
        switches = switches[permutations[:, None], permutations, participants]
        for parameter in means:
            row = spec.states.index(parameter.states[0])
            if parameter.parameter is PI:
                targets[parameter] = initial[row] - initial[-1]
            elif parameter.parameter is SWITCH:
                column = spec.states.index(str(parameter.state).partition(">")[2])
                last_column = -2 if row == len(spec.states) - 1 else -1
                targets[parameter] = switches[row, column] - switches[row, last_column]
        return self._mean_map.shift_to_target_means(exchanged, targets, shift_population=True)

    def _get_own_parameters(self, state: str) -> list[StateParameter]:
        """Return the estimated emission and self-transition parameters of `state` alone."""
        spec = self._spec
        parameters = [*spec.get_parameter_slots(state), spec.get_state_parameter(RHO.name, state)]
        return [item for item in parameters if item.is_estimated and item.state == state]

    def _find_counterpart(self, parameter: StateParameter, state: str) -> StateParameter:
        own = self._get_own_parameters(state)
        return next(
            (item for item in own if item.parameter.name == parameter.parameter.name), parameter
        )

    def _get_indices(self, parameter: StateParameter) -> np.ndarray:
        blocks = self._spec.coefficient_layout.blocks
        return np.concatenate(
            [block.indices.ravel() for block in blocks if block.state_parameter is parameter]
        )

    def _compute_median_rts(self, means: ParticipantMeans, state: str) -> np.ndarray:
        values = {
            slot.parameter.name: slot.parameter.link.inverse(means[slot])
            if slot.is_estimated
            else slot.value
            for slot in self._spec.get_parameter_slots(state)
        }
        medians = self._spec.families[state].median(values, self._spec.options.choice_count)
        return np.broadcast_to(medians, len(self._spec.trials.participants))
