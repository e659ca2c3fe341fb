"""Simulated states and responses, from the same cells, lapses and deadlines as the likelihood."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hslba.engine.likelihood_data import build_transition_indices
from hslba.errors import DataError
from hslba.kernels.emissions.lapses import simulate_lapses
from hslba.kernels.hmm.transitions import simulate_states
from hslba.specification.design.cells import CellIndex
from hslba.specification.specification import Specification
from hslba.utils.formatting import format_list


class SimulatedTrials(NamedTuple):
    """(draw, trial) arrays."""

    state: np.ndarray
    rt: np.ndarray  # seconds; NaN for a timeout
    correct: np.ndarray

    @classmethod
    def from_shape(cls, draw_count: int, trial_count: int) -> Self:
        """Allocate uninitialized arrays."""
        shape = draw_count, trial_count
        return cls(np.empty(shape, np.int8), np.empty(shape), np.empty(shape, np.int8))


class Simulator:
    """Simulates a specification's trials.

    Parameters
    ----------
    spec
        The specification; it needs no responses.
    cell_index
        The cells that `theta` refers to; by default the model's.
    """

    def __init__(self, spec: Specification, cell_index: CellIndex | None = None) -> None:
        self.spec = spec
        cell_index = cell_index or spec.cell_design.cell_index
        self._transition_cells = build_transition_indices(spec, cell_index)
        self._bias_sign = spec.trials.responses.bias_sign
        # For each state, a (slot, trial) array whose last slot is the lapse rate.
        slot_cells = [
            np.array(
                [
                    cell_index.get_trial_theta_indices(slot)
                    for slot in spec.get_parameter_slots(state)
                ],
                np.uint32,
            )
            for state in spec.states
        ]
        self._emission_cells = [cells[:-1] for cells in slot_cells]
        self._lapse_cells = np.array([cells[-1] for cells in slot_cells])

    def __call__(
        self, theta: np.ndarray, rng: np.random.Generator, states: np.ndarray | None = None
    ) -> SimulatedTrials:
        """Simulate every trial once for each row of `theta`.

        Parameters
        ----------
        theta
            (draw, cell) natural-scale values.
        rng
            The random generator.
        states
            State indices, broadcastable to (draw, trial). By default they are simulated too.

        Returns
        -------
        SimulatedTrials
            The states and responses.
        """
        spec = self.spec
        choice_count = spec.options.choice_count
        simulated = SimulatedTrials.from_shape(len(theta), len(spec.trials))
        state, rt, correct = simulated
        if states is None:
            simulate_states(rng, theta, self._transition_cells, len(spec.states), state)
        else:
            state[:] = states
        # `simulate_lapses` overwrites the entries of lapse trials, so that no family fills them.
        emission_state = state.copy()
        simulate_lapses(
            rng, theta, self._lapse_cells, float(choice_count), emission_state, rt, correct
        )
        rt[emission_state < 0] *= spec.time_scale
        for state_index, family in enumerate(spec.families.values()):
            family.get_emission(choice_count).simulate_responses(
                rng,
                theta,
                self._emission_cells[state_index],
                self._bias_sign,
                float(choice_count),
                emission_state,
                state_index,
                rt,
                correct,
            )
        if spec.options.deadline is not None:
            is_timeout = rt > spec.trials.responses.deadline
            rt[is_timeout] = np.nan
            correct[is_timeout] = 0
        return simulated


def build_simulated_frame(
    spec: Specification, simulated: SimulatedTrials, rng: np.random.Generator
) -> pd.DataFrame:
    """Write the first draw of a simulation into a copy of the model's data.

    Parameters
    ----------
    spec
        The specification that was simulated.
    simulated
        The simulation.
    rng
        Chooses among the error responses, if the data are response-coded.

    Returns
    -------
    pandas.DataFrame
        The data, with responses in the model's coding and unit, and a column `state`.
    """
    trials = spec.trials
    responses = trials.responses
    choice_count = spec.options.choice_count
    state, rt, correct = (array[0, trials.row_to_trial] for array in simulated)
    if "state" in (*spec.input_columns, *responses.columns):
        raise DataError(
            "The model reads a column 'state', which the simulated states would overwrite. "
            "Rename it."
        )
    response = pd.Series(correct.astype(int))
    if responses.response_options:
        if len(responses.response_options) < choice_count:
            raise DataError(
                f"Simulation needs all {choice_count} response options; got only "
                f"{format_list(responses.response_options)}. List them all in `choices`, as in "
                "choices=['left', 'right']."
            )
        error_offset = np.where(correct, 0, rng.integers(1, choice_count, rt.size))
        correct_index = responses.correct_response_index[trials.row_to_trial]
        response_index = (correct_index + error_offset) % choice_count
        response = pd.Series(responses.response_options).iloc[response_index]
    frame = trials.data.copy()
    frame[responses.columns[0]] = rt * spec.options.units_per_second
    frame[responses.columns[1]] = response.mask(np.isnan(rt)).array
    frame["state"] = pd.Categorical.from_codes(state, spec.states)
    frame.attrs["simulated"] = True
    return frame
