"""The log-likelihood with its participants partitioned among threads."""

import numba
import numpy as np

from hslba.kernels.likelihood.structs import LikelihoodData
from hslba.kernels.runtime.compilation import CFunction
from hslba.kernels.runtime.pointers import Pointer, call_address


def get_usable_thread_count(requested_count: int, caller_count: int) -> int:
    """Return how many threads each concurrent caller of the likelihood can use.

    Parameters
    ----------
    requested_count
        The number of threads requested per caller.
    caller_count
        The number of concurrent callers, such as chains.

    Returns
    -------
    int
        Between 1 and numba's thread count.
    """
    if requested_count < 2:
        return 1
    max_count = numba.get_num_threads()  # which also starts the threading layer
    # numba's fallback layer, where there is neither OpenMP nor TBB, aborts on concurrent use.
    if caller_count > 1 and numba.threading_layer() == "workqueue":
        return 1
    return min(requested_count, max_count)


def _compute_threaded_log_likelihood(
    data: LikelihoodData,
    theta: Pointer,
    d_theta: Pointer,
    output_kind: int,
    out: Pointer,
    start: int,
    stop: int,
) -> float:
    """As `compute_log_likelihood`, in one chunk of about equally many trials per thread.

    Returns 0: the caller sums `out`, in an order that does not depend on the thread count.
    """
    thread_count = data.thread_count
    trial_offsets = data.trial_offsets
    chunk_offsets = np.empty(thread_count + 1, np.int64)
    chunk_offsets[0] = start
    trial_count = trial_offsets[stop] - trial_offsets[start]
    for chunk in range(1, thread_count + 1):
        target = trial_offsets[start] + trial_count * chunk / thread_count
        boundary = chunk_offsets[chunk - 1]
        while (
            boundary < stop and trial_offsets[boundary] + trial_offsets[boundary + 1] < 2 * target
        ):
            boundary += 1
        chunk_offsets[chunk] = boundary
    previous_thread_count = numba.get_num_threads()
    numba.set_num_threads(thread_count)
    for chunk in numba.prange(thread_count):
        chunk_start = chunk_offsets[chunk]
        chunk_stop = chunk_offsets[chunk + 1]
        arguments = (data, theta, d_theta, output_kind, out, chunk_start, chunk_stop)
        call_address(data.likelihood_address, arguments)
    numba.set_num_threads(previous_thread_count)
    return 0.0


# numba cannot cache a function that sets its own thread count; this one compiles quickly.
compute_threaded_log_likelihood = CFunction(
    _compute_threaded_log_likelihood, use_cache=False, parallel=True
)
