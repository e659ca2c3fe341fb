"""A directory with one file for each finished study, from which an interrupted run resumes."""

import hashlib
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hslba.errors import HslbaError
from hslba.inference.settings import InferenceSettings
from hslba.specification.specification import Specification
from hslba.studies.executors import SerializedModel
from hslba.utils.atomic_io import PathLike, write_atomically

_MANIFEST_NAME = "calibration.json"

#: How the error message describes a mismatch in each manifest entry.
_MISMATCH_DESCRIPTIONS = {
    "hslba_version": "a different hslba version",
    "model": "a different model",
    "custom_families": "a different definition of a custom family",
    "design": "a different design",
    "values": "different `values`",
    "pilot": "a different `pilot`",
    "sampler_settings": "different sampler settings",
    "random_seed": "a different `random_seed`",
}


def build_fingerprint(
    spec: Specification,
    model: SerializedModel,
    values: Mapping[str, Any] | None,
    example_theta: np.ndarray,
    pilot_draws: pd.DataFrame | None,
    settings: InferenceSettings,
) -> dict[str, Any]:
    """Summarize the inputs, other than the seed, that determine a run's results.

    Parameters
    ----------
    spec : Specification
        The model and its design.
    model : SerializedModel
        The serialized form of `spec`.
    values : mapping or None
        The argument `values` of `calibrate`.
    example_theta : numpy.ndarray, shape (cell,)
        `values` resolved with a fixed seed.
    pilot_draws : pandas.DataFrame or None
        The result of `read_pilot_draws`.
    settings : InferenceSettings
        The settings of each fit.

    Returns
    -------
    dict
        JSON-compatible digests and values that must match for a run to resume.
    """
    # The constant column keeps the table hashable when the model reads no column.
    design = spec.trials.data[spec.input_columns].assign(_=0)
    values_digest = None
    if values:
        values_bytes = example_theta.round(9).tobytes() + str(sorted(values)).encode()
        values_digest = _compute_digest(values_bytes)
    sampler_settings = vars(settings) | {"random_seed": 0, "cores": 0}
    return {
        "hslba_version": version("hslba"),
        "model": _compute_digest(model.model_json.encode()),
        # The model's JSON identifies a custom family by name only.
        "custom_families": [family.digest for family in model.custom_families],
        "design": _compute_table_digest(design),
        "values": values_digest,
        "pilot": None if pilot_draws is None else _compute_table_digest(pilot_draws),
        "sampler_settings": json.dumps(sampler_settings, sort_keys=True),
    }


def _compute_digest(content: bytes) -> str:
    """Return the hexadecimal SHA-256 digest of `content`."""
    return hashlib.sha256(content).hexdigest()


def _compute_table_digest(table: pd.DataFrame) -> str:
    """Return the digest of the index and values of `table`."""
    return _compute_digest(pd.util.hash_pandas_object(table).to_numpy().tobytes())


class Checkpoint:
    """Creates or reopens a checkpoint directory.

    Parameters
    ----------
    directory : path-like
        A new or empty directory, or that of an earlier run with the same `fingerprint`.
    fingerprint : dict
        The result of `build_fingerprint`.
    seed : int
        The seed to store in a new checkpoint.
    is_seed_explicit : bool
        Whether the user passed `seed`, in which case an earlier run's seed must equal it.

    Attributes
    ----------
    seed : int
        The stored seed, which the run must use.
    """

    def __init__(
        self, directory: PathLike, fingerprint: dict[str, Any], seed: int, is_seed_explicit: bool
    ) -> None:
        self.directory = Path(directory).expanduser()
        manifest = {**fingerprint, "random_seed": seed}
        manifest_path = self.directory / _MANIFEST_NAME
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise HslbaError(
                f"Cannot use {str(directory)!r} as the `checkpoint` directory: {error.strerror}."
            ) from None
        if not manifest_path.exists():
            if any(not path.name.startswith(".") for path in self.directory.iterdir()):
                raise HslbaError(
                    f"The `checkpoint` directory {str(directory)!r} contains other files. "
                    "Use a new or empty directory."
                )
            _write_json(manifest_path, manifest)
        stored_manifest = _read_json(manifest_path)
        for key in manifest if is_seed_explicit else fingerprint:
            if stored_manifest.get(key) != manifest[key]:
                raise HslbaError(
                    f"The checkpoint {str(directory)!r} is from a run with "
                    f"{_MISMATCH_DESCRIPTIONS[key]}. Restore the original, or use another "
                    "`checkpoint` directory."
                )
        self.seed: int = stored_manifest["random_seed"]

    def load_outcomes(self, study_count: int) -> dict[int, dict[str, Any]]:
        """Return the stored outcomes of the first `study_count` studies, by study index."""
        paths = {index: self._get_outcome_path(index) for index in range(study_count)}
        return {index: _read_json(path) for index, path in paths.items() if path.exists()}

    def save_outcome(self, study_index: int, outcome: dict[str, Any]) -> None:
        """Store the JSON-compatible `outcome` of one study."""
        _write_json(self._get_outcome_path(study_index), outcome)

    def _get_outcome_path(self, study_index: int) -> Path:
        """Return the path of one study's file."""
        return self.directory / f"study-{study_index}.json"


def _write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content` atomically, so that an interrupt leaves no partial file."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content))


def _read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object, raising `HslbaError` if the file is unreadable or corrupt."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise HslbaError(
            f"Cannot read {str(path)!r} ({error}). Delete it to recompute that part of the run."
        ) from None
