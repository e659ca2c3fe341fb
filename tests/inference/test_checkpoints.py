"""An interrupted fit resumes from its checkpoint, with the draws of an uninterrupted one."""

import itertools

import pytest

from hslba import HslbaError, Model
from hslba.inference import checkpoints
from hslba.inference.gibbs import chains
from hslba.inference.initialization import mode_search
from tests.support.fitting import fit_quietly
from tests.support.models import POOLED_FORMULA, simulate_study

pytestmark = pytest.mark.sampling

OPTIONS = {"draws": 60, "tune": 60, "chains": 2, "cores": 1}


class SimulatedKillError(BaseException):
    """Ends a fit with no chance to save, as SIGKILL does."""


@pytest.fixture(scope="module")
def model():
    return Model(POOLED_FORMULA, simulate_study(3, 80, seed=1))


def count_calls(monkeypatch, module, name, failing_call=None, error=None):
    """Count the calls of `module.name`, and raise `error` in place of one of them."""
    function = getattr(module, name)
    counter = itertools.count()

    def call_or_fail(*arguments):
        if next(counter) == failing_call:
            raise error
        return function(*arguments)

    monkeypatch.setattr(module, name, call_or_fail)
    return counter


@pytest.mark.parametrize("error", [KeyboardInterrupt, SimulatedKillError])
@pytest.mark.parametrize(
    ("module", "name", "failing_call"),
    [(mode_search, "refine_mode", 3), (chains, "run_chain", 6), (chains, "run_chain", 20)],
    ids=["search", "warm-up", "sampling"],
)
def test_resumed_fit_skips_saved_work_and_gives_the_same_draws(
    model, tmp_path, monkeypatch, module, name, failing_call, error
):
    path = tmp_path / "checkpoint.npz"
    with monkeypatch.context() as patch:
        counter = count_calls(patch, module, name)
        expected = fit_quietly(model, 5, **OPTIONS)
        full_count = next(counter)
    with monkeypatch.context() as patch, pytest.raises(error):
        if error is SimulatedKillError:
            patch.setattr(checkpoints, "SAVE_INTERVAL_SECONDS", 0)
        count_calls(patch, module, name, failing_call, error)
        fit_quietly(model, 5, checkpoint=path, **OPTIONS)

    counter = count_calls(monkeypatch, module, name)
    resumed = fit_quietly(model, None, checkpoint=path, **OPTIONS)
    assert next(counter) < full_count
    assert resumed["posterior"].to_dataset().equals(expected["posterior"].to_dataset())
    assert resumed["sample_stats"].to_dataset().equals(expected["sample_stats"].to_dataset())
    assert resumed["posterior"].attrs["random_seed"] == "5"


def test_checkpoint_of_another_fit_is_rejected_and_kept(model, tmp_path):
    path = tmp_path / "checkpoint.npz"
    fit_quietly(model, 1, checkpoint=path, **OPTIONS)
    content = path.read_bytes()
    other_model = Model(POOLED_FORMULA, simulate_study(3, 80, seed=2))
    with pytest.raises(HslbaError, match=r"checkpoint\.npz' is of another model"):
        fit_quietly(other_model, 1, checkpoint=path, **OPTIONS)
    with pytest.raises(HslbaError, match="with random_seed 1, not 2"):
        fit_quietly(model, 2, checkpoint=path, **OPTIONS)
    with pytest.raises(HslbaError, match="with draws 60, not 70"):
        fit_quietly(model, 1, checkpoint=path, **OPTIONS | {"draws": 70})
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:-9000] + bytes(100) + content[-8900:],
        lambda content: b"",
        lambda content: b"participant,rt\n1,0.5\n",
    ],
    ids=["truncated", "overwritten", "empty", "another file"],
)
def test_damaged_checkpoint_is_named_and_kept(model, tmp_path, damage):
    path = tmp_path / "checkpoint.npz"
    fit_quietly(model, 1, checkpoint=path, **OPTIONS)
    path.write_bytes(content := damage(path.read_bytes()))
    with pytest.raises(HslbaError, match=r"checkpoint\.npz' is damaged"):
        fit_quietly(model, 1, checkpoint=path, **OPTIONS)
    assert path.read_bytes() == content


def test_unusable_checkpoint_fails_before_the_search(model, tmp_path, monkeypatch):
    counter = count_calls(monkeypatch, mode_search, "refine_mode")
    with pytest.raises(HslbaError, match="Cannot write"):
        model.fit(checkpoint=tmp_path / "missing" / "checkpoint.npz")
    with pytest.raises(HslbaError, match="'nutpie' cannot be resumed"):
        model.fit(checkpoint=tmp_path / "checkpoint.npz", inference_method="nutpie")
    assert next(counter) == 0
