"""Ctrl-C handling for the whole process: exit with status 130 at any moment, with no traceback.

Python's default is not enough. A `KeyboardInterrupt` is discarded if it is raised in a callback of
the compiler or in a finalizer, and some extension modules convert it to another exception.
"""

import _thread
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

EXIT_INTERRUPTED = 130
_RETRY_INTERVAL_SECONDS = 0.1
_CLEANUP_TIMEOUT_SECONDS = 15.0


def _exit_immediately() -> None:
    """End the process without waiting for threads that are still in compiled code."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(EXIT_INTERRUPTED)


def _repeat_interrupt(main_thread_id: int) -> None:
    """Interrupt the main thread at intervals, and end the process if its cleanup times out."""
    deadline = time.monotonic() + _CLEANUP_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_RETRY_INTERVAL_SECONDS)
        if sys.platform == "win32":
            _thread.interrupt_main()
        else:  # only a real signal ends a blocking call
            signal.pthread_kill(main_thread_id, signal.SIGINT)
    _exit_immediately()


@contextlib.contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Unwind the block after SIGINT, then end the process. After the block, ignore SIGINT."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # a background job
        yield
        return
    is_interrupted = False

    def handle_signal(*_: object) -> None:
        nonlocal is_interrupted
        if not is_interrupted:
            is_interrupted = True
            sys.unraisablehook = lambda _: None
            threading.Thread(
                target=_repeat_interrupt, args=[threading.get_ident()], daemon=True
            ).start()
        if sys.exception() is None:  # otherwise it would abort a cleanup that is in progress
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle_signal)
    try:
        yield
    except KeyboardInterrupt:
        _exit_immediately()
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if is_interrupted:
            _exit_immediately()
