"""SIGINT ends the program with status 130 and no traceback, whatever the code that it hits."""

import os

import pytest

from tests.kernels.subprocesses import run_script

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")

SCRIPT = """
import atexit, ctypes, signal, threading, time
import hslba.cli

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT

def interrupt():
    signal.raise_signal(signal.SIGINT)

def in_callback():
    ctypes.CFUNCTYPE(None)(interrupt)()

def swallowed():
    try:
        interrupt()
    except BaseException:
        pass

def converted():
    try:
        interrupt()
    except KeyboardInterrupt:
        raise ImportError from None

def beside_thread():
    threading.Thread(target=time.sleep, args=[60]).start()
    interrupt()

def run_command(argv):
    try:
        {action}
        time.sleep({seconds})
        print("finished")
    finally:
        {cleanup}
        print("cleaned up")
    return 0

hslba.cli._run_command = run_command
raise SystemExit(hslba.cli.main())
"""


@pytest.mark.parametrize(
    "action", ["interrupt", "in_callback", "swallowed", "converted", "beside_thread"]
)
def test_an_interrupt_runs_the_cleanup_and_exits_silently(action):
    process = run_script(SCRIPT.format(action=f"{action}()", seconds=60, cleanup="pass"))
    assert (process.returncode, process.stdout, process.stderr) == (130, "cleaned up\n", "")


def test_a_second_interrupt_does_not_abort_the_cleanup():
    process = run_script(SCRIPT.format(action="interrupt()", seconds=60, cleanup="interrupt()"))
    assert (process.returncode, process.stdout, process.stderr) == (130, "cleaned up\n", "")


def test_an_interrupt_during_shutdown_is_ignored():
    script = SCRIPT.format(action="atexit.register(interrupt)", seconds=0, cleanup="pass")
    process = run_script(script)
    assert (process.returncode, process.stderr) == (0, "")
