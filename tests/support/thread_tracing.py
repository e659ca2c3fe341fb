"""Records which operating-system threads evaluate the likelihood."""

import ctypes
import dataclasses
import threading

import numba
import pytest

from hslba.kernels.runtime.compilation import IS_DEBUG

requires_two_threads = pytest.mark.skipif(
    numba.config.NUMBA_NUM_THREADS < 2, reason="needs at least two numba threads"
)

# The C signature of `compute_log_likelihood`: every argument is an address or an int64. In debug
# mode, each of its three pointers is passed with a lower and an upper bound.
_ARGUMENT_COUNT = 13 if IS_DEBUG else 7
_LIKELIHOOD_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_int64] * _ARGUMENT_COUNT)


class ThreadTracer:
    """Wraps the function that the threaded likelihood calls for each chunk of participants.

    The tracer must outlive every evaluation of the log posteriors that it instruments.
    """

    def __init__(self):
        self.thread_ids = set()
        self.worker_ids = set()  # those of `thread_ids` that Python did not start
        self._callbacks = []

    def instrument_posterior(self, log_posterior):
        """Return a copy of `log_posterior` that adds to `thread_ids` if it is threaded."""
        data = log_posterior.data.likelihood_data
        kernel = _LIKELIHOOD_SIGNATURE(data.likelihood_address)

        @_LIKELIHOOD_SIGNATURE
        def trace_call(*arguments):
            self.thread_ids.add(threading.get_native_id())
            if threading.get_ident() not in {thread.ident for thread in threading.enumerate()}:
                self.worker_ids.add(threading.get_native_id())
            return kernel(*arguments)

        self._callbacks.append(trace_call)
        address = ctypes.cast(trace_call, ctypes.c_void_p).value
        return log_posterior.replace_fields(
            likelihood_data=dataclasses.replace(data, likelihood_address=address)
        )
