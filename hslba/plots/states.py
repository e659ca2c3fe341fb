"""The decoded states, as one row of trials per participant."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from hslba.plots.base import style
from hslba.plots.base.figure_layout import (
    WIDE_FIGURE_WIDTH,
    create_panel_figure,
    estimate_label_width,
)
from hslba.plots.base.plot_data import PlotData
from hslba.plots.base.selection import (
    MAX_TICK_LABEL_COUNT,
    describe_selection,
    get_participant_labels,
    resolve_participant_indices,
)
from hslba.results.posterior_draws import ModelLike


def _build_state_image(probabilities: list[np.ndarray], is_stacked: bool) -> np.ndarray:
    """Convert each participant's (trial, state) probabilities to (pixel row, trial) state indices.

    A participant's pixel rows are divided in proportion to the probabilities if `is_stacked`, and
    else show the most probable state. Background pixels hold the state count.
    """
    participant_count = len(probabilities)
    state_count = probabilities[0].shape[1]
    max_trial_count = max(map(len, probabilities))
    row_height = max(200 // participant_count, 20) if is_stacked else 1
    row_gap = row_height // 5 if participant_count > 1 else 0
    image_shape = participant_count, row_height + row_gap, max_trial_count
    image = np.full(image_shape, state_count, np.uint8)
    pixel_centers = (np.arange(row_height)[:, None, None] + 0.5) / row_height
    for row, row_probabilities in zip(image, probabilities, strict=True):
        if is_stacked:
            states = (pixel_centers > row_probabilities.cumsum(axis=1)[:, :-1]).sum(axis=-1)
        else:
            states = row_probabilities.argmax(axis=1)
        row[row_gap // 2 :][:row_height, : len(row_probabilities)] = states
    return image.reshape(-1, max_trial_count)


@style.use_style()
def plot_states(model: ModelLike, idata: xr.DataTree, participant: Any = None) -> Figure:
    """Plot each state's probability on each trial.

    With more than 40 participants, plot the most probable state instead.

    Parameters
    ----------
    model
        The model.
    idata
        The result of `model.fit`.
    participant
        One name, a list of names, or `None` for all.

    Returns
    -------
    matplotlib.figure.Figure
        One panel, with one row per participant.
    """
    plot_data = PlotData.from_model(model, idata)
    spec = plot_data.spec
    participant_indices = resolve_participant_indices(spec, participant)
    participant_count = participant_indices.size
    offsets = spec.trials.participant_offsets
    trial_slices = [slice(offsets[index], offsets[index + 1]) for index in participant_indices]
    probabilities = plot_data.state_probabilities
    notes = [f"Shows {describe_selection(spec, participant_indices)}, given all their trials."]
    has_labels = participant_count <= MAX_TICK_LABEL_COUNT
    if has_labels:
        notes.append("Each row's height is divided in proportion to the state probabilities.")
    else:
        notes.append(
            "Colors show the most probable state; rows are sorted by the proportion of trials in "
            f"{spec.states[0]}."
        )
        trial_slices.sort(key=lambda trial_slice: -probabilities[trial_slice, 0].mean())

    image = _build_state_image([probabilities[trials] for trials in trial_slices], has_labels)
    max_trial_count = image.shape[1]
    sequence_starts = [
        (row, position)
        for row, trial_slice in enumerate(trial_slices)
        for position in np.flatnonzero(spec.trials.is_sequence_start[trial_slice])[1:]
    ]
    # Markers on more than a fifth of the trials would hide the image.
    has_start_markers = 0 < len(sequence_starts) <= participant_count * max_trial_count / 5
    legend = style.make_state_legend(spec)
    if has_start_markers:
        legend["sequence start"] = style.make_marker_handle("k", "|", ms=8)

    labels = get_participant_labels(spec, participant_indices) if has_labels else []
    figure, (axes,) = create_panel_figure(
        "Decoded states by trial",
        notes,
        legend,
        [""],
        column_count=1,
        figure_width=WIDE_FIGURE_WIDTH,
        panel_height=float(np.clip(0.36 * participant_count, 1.4, 8)),
        left_margin=0.8 if participant_count == 1 else 0.55 + estimate_label_width(labels),
        xlabel="Trial",
        ylabel="Probability" if participant_count == 1 else "Participant",
    )
    palette = to_rgba_array([*style.get_state_colors(spec.states).values(), "white"])
    axes.imshow(
        (255 * palette).round().astype(np.uint8)[image],
        extent=(0.5, max_trial_count + 0.5, participant_count, 0),
        aspect="auto",
        # Nearest-neighbor resampling drops trials once they outnumber the pixels.
        interpolation="nearest" if max_trial_count < 900 else "antialiased",
    )
    if has_start_markers:
        rows, positions = np.transpose(sequence_starts)
        x = style.join_segments(positions, positions) + 0.5
        axes.plot(x, style.join_segments(rows, rows + 1), "k", lw=0.7)
    style.use_integer_x_ticks(axes)
    if participant_count == 1:
        axes.set_yticks([0, 0.5, 1], ["1", "0.5", "0"])
    else:
        axes.set_yticks(np.arange(len(labels)) + 0.5, labels)
    return figure
