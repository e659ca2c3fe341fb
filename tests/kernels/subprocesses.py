"""Scripts in a new interpreter, for tests of caching, environment variables and aborts."""

import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


def run_script(script, directory=REPOSITORY, **environment):
    """Run `script` in `directory` with extra environment variables; return the finished process."""
    return subprocess.run(
        [sys.executable, "-c", script],
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def get_script_output(script, directory=REPOSITORY, **environment):
    """As `run_script`, but require success and return the standard output."""
    process = run_script(script, directory, **environment)
    assert process.returncode == 0, process.stderr
    return process.stdout
