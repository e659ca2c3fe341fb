import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pandas as pd
import pooch
import pytest
from pandas.testing import assert_frame_equal

from hslba.data import datasets, load_data
from hslba.errors import DataError

COLUMNS = ["participant", "experiment", "trial", "payoff", "rt", "correct"]
MOCK_CSV = b"pacc,rt,accumulator\n3,0.25,2\n4,0.5,1\n"
PARTICIPANT_C_FILE = "dutilh_2010_subject_C.csv"


@pytest.fixture
def served_directory(tmp_path, monkeypatch):
    """A directory of mock files that a loopback server serves instead of the published files."""
    directory = tmp_path / "dutilh2010"
    directory.mkdir()
    for participant in datasets.SHA256_CHECKSUMS:
        (directory / f"dutilh_2010_subject_{participant}.csv").write_bytes(MOCK_CSV)
    checksums = dict.fromkeys(datasets.SHA256_CHECKSUMS, hashlib.sha256(MOCK_CSV).hexdigest())
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)
    ) as server:
        monkeypatch.setattr(datasets, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(datasets, "SHA256_CHECKSUMS", checksums)
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HSLBA_DATA", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield directory
        server.shutdown()


def test_download_is_recoded_and_cached(served_directory):
    trials = load_data("dutilh2010")
    assert trials.columns.tolist() == COLUMNS
    assert trials.tail(2).to_numpy().tolist() == [
        ["K", "1bV", 1, 3, 0.25, 0],
        ["K", "1bV", 2, 4, 0.5, 1],
    ]
    for path in served_directory.iterdir():
        path.unlink()
    assert_frame_equal(load_data("dutilh2010"), trials)


def test_download_with_checksum_mismatch_raises_and_is_not_cached(served_directory, tmp_path):
    (served_directory / PARTICIPANT_C_FILE).write_bytes(MOCK_CSV + b"5,0.3,1\n")
    with pytest.raises(
        DataError, match=f"{PARTICIPANT_C_FILE} does not have the published checksum"
    ):
        load_data("dutilh2010")
    assert not (tmp_path / "cache" / "dutilh2010" / PARTICIPANT_C_FILE).exists()


def test_failed_download_reports_url_and_cache_directory(served_directory, tmp_path):
    (served_directory / PARTICIPANT_C_FILE).unlink()
    with pytest.raises(DataError) as error_info:
        load_data("dutilh2010")
    cache_directory = tmp_path / "cache" / "dutilh2010"
    assert datasets.BASE_URL in str(error_info.value)
    assert str(cache_directory) in str(error_info.value)
    (cache_directory / PARTICIPANT_C_FILE).write_bytes(MOCK_CSV)
    assert len(load_data("dutilh2010")) == 22


def test_local_copy_is_verified_without_download(served_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("HSLBA_DATA", str(tmp_path))
    assert len(load_data("dutilh2010")) == 22
    (served_directory / PARTICIPANT_C_FILE).write_bytes(b"edited")
    with pytest.raises(DataError, match="checksum"):
        load_data("dutilh2010")
    (served_directory / PARTICIPANT_C_FILE).unlink()
    with pytest.raises(DataError, match="HSLBA_DATA is set"):
        load_data("dutilh2010")
    assert not (tmp_path / "cache").exists()


def test_unknown_name_suggests_closest_match():
    with pytest.raises(DataError, match="Did you mean 'dutilh2010'"):
        load_data("dutilh2011")


def test_real_data_matches_published_design(dutilh):
    participants = dutilh.groupby("experiment")["participant"].unique().map("".join)
    assert participants.to_dict() == {"1a": "ABC", "1bL": "DEFG", "1bV": "HIJK"}
    assert len(dutilh) == 7513
    assert dutilh["correct"].mean() > 0.5
    assert not dutilh.attrs["simulated"]


def test_simulated_data_has_real_shape_and_different_values(dutilh):
    simulated = load_data("dutilh2010_simulated")
    assert simulated.dtypes.equals(dutilh.dtypes)
    assert_frame_equal(simulated[COLUMNS[:3]], dutilh[COLUMNS[:3]])
    assert (simulated["rt"] == dutilh["rt"]).mean() < 0.01
    assert (simulated["payoff"] == dutilh["payoff"]).mean() < 0.2


def test_simulated_data_is_flagged_and_matches_appendix_b():
    simulated = load_data("dutilh2010_simulated")
    assert simulated.attrs["simulated"] is True
    assert simulated.columns.tolist() == COLUMNS
    assert set(simulated["payoff"]) == set(range(25))
    assert set(simulated["correct"]) == {0, 1}

    table = pd.read_csv(Path(__file__).parents[2] / "datasets" / "appendix_b.csv")
    means = table.pivot(index="participant", columns="parameter", values="mean")
    rt_by_participant = simulated.groupby("participant")["rt"]
    assert (rt_by_participant.min() > means["tau"]).all()
    # The winning drift is slightly above nu, and each state has over 10% of the trials.
    guessing_rt, controlled_rt = (
        means["tau"] + means[f"alpha[{state}]"] / means[f"nu[{state}]"]
        for state in ("guessing", "controlled")
    )
    assert rt_by_participant.quantile(0.1).between(0.6 * guessing_rt, 1.1 * guessing_rt).all()
    assert rt_by_participant.quantile(0.9).between(0.8 * controlled_rt, 1.4 * controlled_rt).all()
