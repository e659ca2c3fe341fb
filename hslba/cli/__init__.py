"""The command-line interface."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from hslba.cli.interrupts import EXIT_INTERRUPTED, exit_on_interrupt
from hslba.errors import HslbaError, HslbaWarning

_EXIT_INVALID_INPUT = 2
_EXIT_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `hslba` command.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after the program name. Without them it runs as the program: it reads
        `sys.argv`, and takes over the handling of SIGINT.

    Returns
    -------
    int
        The exit status: 0 on success, 2 for invalid input and 130 after an interrupt.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a participant's name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if argv is not None:
            return _run_command(argv)
        with exit_on_interrupt():
            return _run_command(sys.argv[1:])
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # as in `hslba ... | head`; Python flushes stdout again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE


def _run_command(argv: Sequence[str]) -> int:
    """Parse `argv`, run its command and return the exit status."""
    # Imported here, so that an interrupt during an import is handled.
    from hslba.cli.arguments import build_parser
    from hslba.cli.messages import replace_arguments_with_flags

    arguments = build_parser().parse_args(argv)
    # Imported after parsing, so that --help loads no numerical library.
    from hslba.cli.commands import COMMANDS

    with warnings.catch_warnings():
        warnings.simplefilter("default", HslbaWarning)
        warnings.showwarning = lambda message, *_, **__: print(
            f"warning: {replace_arguments_with_flags(message)}", file=sys.stderr
        )
        try:
            COMMANDS[arguments.command](arguments)
        except HslbaError as error:
            print(f"hslba: {replace_arguments_with_flags(error)}", file=sys.stderr)
            return _EXIT_INVALID_INPUT
    sys.stdout.flush()
    return 0
