"""`pymc.sample` catches Ctrl-C, but an interrupted fit must not return as a success."""

import pytest

from tests.support.small_models import build_model

pytestmark = pytest.mark.sampling


@pytest.mark.parametrize(
    ("chain_count", "interrupted_iteration"), [(1, 2), (1, 7), (2, 2), (2, 7), (2, 17)]
)
def test_an_interrupt_in_any_chain_stops_the_fit(chain_count, interrupted_iteration):
    iterations = []

    def interrupt_once(trace, draw):
        iterations.append(draw)
        if len(iterations) == interrupted_iteration:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_model(states=["only"]).fit(
            draws=5,
            tune=5,
            chains=chain_count,
            random_seed=0,
            progressbar=False,
            inference_method="pymc",
            callback=interrupt_once,
        )
    assert len(iterations) == interrupted_iteration
