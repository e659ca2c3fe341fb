import dataclasses

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hslba.kernels.likelihood.parallel import (
    compute_threaded_log_likelihood,
    get_usable_thread_count,
)
from hslba.kernels.likelihood.structs import LikelihoodData
from hslba.kernels.runtime.compilation import CFunction
from hslba.kernels.runtime.pointers import Pointer

get_thread_id = numba.types.ExternalFunction("PyThread_get_thread_ident", numba.uint32())


def _record_threads(
    data: LikelihoodData,
    chunk_starts: Pointer,
    call_counts: Pointer,
    output_kind: int,
    thread_ids: Pointer,
    start: int,
    stop: int,
) -> float:
    """A stub of `compute_log_likelihood` that records how each participant was evaluated."""
    for participant in range(start, stop):
        chunk_starts[participant] = start
        call_counts[participant] += 1
        thread_ids[participant] = get_thread_id()
    return 0.0


record_threads = CFunction(_record_threads, use_cache=False)


def build_data(trial_counts, thread_count):
    fields = {
        name: np.empty((0,) * field_type.ndim) if hasattr(field_type, "ndim") else 0
        for name, field_type in LikelihoodData.get_numba_type().fields.items()
    }
    return dataclasses.replace(
        LikelihoodData(**fields),
        trial_offsets=np.cumsum([0, *trial_counts]),
        thread_count=thread_count,
        likelihood_address=record_threads.address,
    )


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
def test_two_threads_evaluate_chunks_with_equally_many_trials():
    data = build_data([999, 100, 100, 100, 300, 999], get_usable_thread_count(2, 1))
    for _ in range(10_000):  # under work stealing, one thread can take both chunks of a call
        chunk_starts, call_counts, thread_ids = np.zeros((3, 6))
        compute_threaded_log_likelihood(data, chunk_starts, call_counts, 0, thread_ids, 1, 5)
        assert_array_equal(call_counts, [0, 1, 1, 1, 1, 0])
        assert_array_equal(chunk_starts[1:5], [1, 1, 1, 4])
        if thread_ids[1] != thread_ids[4]:
            break
    assert thread_ids[1] != thread_ids[4]


def test_the_thread_count_is_capped_by_numba():
    assert get_usable_thread_count(1, 1) == 1
    assert get_usable_thread_count(10_000, 1) == numba.get_num_threads()


def test_concurrent_callers_get_one_thread_on_the_workqueue_layer(monkeypatch):
    monkeypatch.setattr(numba, "get_num_threads", lambda: 8)
    monkeypatch.setattr(numba, "threading_layer", lambda: "workqueue")
    assert get_usable_thread_count(4, 1) == 4
    assert get_usable_thread_count(4, 2) == 1
