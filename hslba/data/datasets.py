"""The data sets that `load_data` loads by name."""

import hashlib
import os
from pathlib import Path

import pandas as pd

from hslba.errors import DataError
from hslba.utils.formatting import suggest_name

DATASETS = ("dutilh2010", "dutilh2010_simulated")

SOURCE_COMMIT = "c3fc74f9405f2171c0d206a14eb92fe3448cba9a"
BASE_URL = f"https://raw.githubusercontent.com/Kucharssim/hmm_slba/{SOURCE_COMMIT}/data/"
SHA256_CHECKSUMS = {
    "A": "c913491b6c5f7bafc4399c2a81a6738cc6865d67efac46cd66904283976c4d95",
    "B": "18add72cdc1e59eeac84be9b2b2d975e300842a05973b45f871c7491068480fb",
    "C": "561c180bd312addbc50f6388ad99173d7019630289cd4a4feffff147183d83a3",
    "D": "15f8ee5807f3f8234f0f736c866b7c2d84483f5e9582e289f8b4efa8a32a9125",
    "E": "bc9f671420a1efa098c246506de25621a90b1a7056500abe2594327967b33304",
    "F": "7713a03d238da606b26aed0929e292044dff908a38d8954c2e9346681d4814a4",
    "G": "d5daf243cc96e31badf202081c3ba27294823101a3b3d67adcac3ad1a5e6bcd9",
    "H": "a49b166db823941b481fb1219c6f52da2cc18877a45c50db5856441a112625d2",
    "I": "e7af00c8af6b43370487585aa298a3d4c6984890da6d10c5a704f3881673ee03",
    "J": "9b468a368acc215af7adf63965c58c80e0bd42732f250f50d329e78a285e5040",
    "K": "1ae47eb462c6459397a4c28833e4d42a8c9c1a0628984c82eb093654a0f315f4",
}
EXPERIMENTS = {
    **dict.fromkeys("ABC", "1a"),
    **dict.fromkeys("DEFG", "1bL"),
    **dict.fromkeys("HIJK", "1bV"),
}


def load_data(name: str) -> pd.DataFrame:
    """Load a data set by name.

    Parameters
    ----------
    name : {"dutilh2010", "dutilh2010_simulated"}
        `"dutilh2010"` is the 7,513 trials of Dutilh, Wagenmakers, Visser and van der Maas (2011).
        They are downloaded once and cached, or read from `$HSLBA_DATA/dutilh2010` if that
        variable is set. `"dutilh2010_simulated"` has the same shape, with every value simulated,
        and is included in the package.

    Returns
    -------
    pandas.DataFrame
        One row per trial, with the columns participant, experiment, trial, payoff, rt and correct.

    Raises
    ------
    DataError
        If `name` is unknown, or the real files are unavailable or fail their checksums.
    """
    if name not in DATASETS:
        raise DataError(f"There is no data set {name!r}. {suggest_name(name, DATASETS)}")
    is_simulated = name == "dutilh2010_simulated"
    if is_simulated:
        trials = pd.read_csv(Path(__file__).with_name(f"{name}.csv"))
    else:
        trials = pd.concat(map(_read_dutilh_trials, SHA256_CHECKSUMS), ignore_index=True)
    trials.attrs["simulated"] = is_simulated
    return trials


def _read_dutilh_trials(participant: str) -> pd.DataFrame:
    """Read one participant's published file and recode its columns."""
    source_table = pd.read_csv(_get_dutilh_path(participant))
    return pd.DataFrame(
        {
            "participant": participant,
            "experiment": EXPERIMENTS[participant],
            "trial": source_table.index + 1,
            "payoff": source_table["pacc"],
            "rt": source_table["rt"],
            "correct": (source_table["accumulator"] == 1).astype(int),
        }
    )


def _get_dutilh_path(participant: str) -> Path:
    """Return the path of a participant's verified file, downloading it if necessary."""
    file_name = f"dutilh_2010_subject_{participant}.csv"
    checksum = SHA256_CHECKSUMS[participant]
    if data_directory := os.environ.get("HSLBA_DATA"):
        path = Path(data_directory).expanduser() / "dutilh2010" / file_name
        if not path.is_file():
            raise _build_unavailable_error(
                f"HSLBA_DATA is set, but {path} does not exist.", path.parent
            )
        if hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            raise _build_unavailable_error(
                f"{path} does not have the published checksum.", path.parent
            )
        return path

    import pooch  # slow to import, and only a download needs it

    cache_directory = pooch.os_cache("hslba") / "dutilh2010"
    try:
        return Path(
            pooch.retrieve(
                BASE_URL + file_name, f"sha256:{checksum}", fname=file_name, path=cache_directory
            )
        )
    except ValueError as error:
        raise _build_unavailable_error(
            f"The download of {file_name} does not have the published checksum.", cache_directory
        ) from error
    except OSError as error:
        raise _build_unavailable_error(
            f"Could not download {file_name} ({type(error).__name__}).", cache_directory
        ) from error


def _build_unavailable_error(cause: str, directory: Path) -> DataError:
    """Return an error with `cause` and instructions for downloading the files to `directory`."""
    return DataError(
        f"{cause} Download {BASE_URL}dutilh_2010_subject_A.csv and the files of participants "
        f"B to K to {directory}. To try hslba without them, load 'dutilh2010_simulated', which is "
        "simulated data of the same shape."
    )
