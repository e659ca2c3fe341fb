"""The directory that --out names. Its result files are replaced together or not at all."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from hslba.errors import HslbaError
from hslba.results.serialization import load_fit
from hslba.utils.atomic_io import TEMPORARY_PREFIX, check_replaceable, copy_permissions

FIT_FILE_NAME = "fit.nc"
RESULT_FILE_NAMES = (FIT_FILE_NAME, "summary.csv", "coefficients.csv", "report.html")
CHECKPOINT_FILE_NAME = ".checkpoint.npz"


@contextlib.contextmanager
def _convert_write_errors(output_directory: Path) -> Iterator[None]:
    """Report a failed write as an `HslbaError` that names --out instead of a temporary file."""
    try:
        yield
    except (OSError, HslbaError) as error:
        cause = error.__cause__ if isinstance(error, HslbaError) else error
        if not isinstance(cause, OSError):
            raise
        raise HslbaError(
            f"Cannot write to --out {str(output_directory)!r}: {cause.strerror or cause}."
        ) from None


def _check_inputs_are_separate(output_directory: Path, sources: Sequence[str]) -> None:
    """Raise if a result file is an input, or would be one when the command is repeated."""
    for source in sources:
        input_path = Path(source).expanduser().resolve()
        for file_name in RESULT_FILE_NAMES:
            path = output_directory.resolve() / file_name
            if input_path in (path, path.parent) or path.full_match(input_path):
                raise HslbaError(
                    f"--out {str(output_directory)!r} would overwrite an input file or write into "
                    "an input directory. Choose another directory."
                )


def _check_results_are_of_model(output_directory: Path, model_digest: str) -> None:
    """Raise unless `output_directory` has no result files, or has those of the same model."""
    existing_names = [name for name in RESULT_FILE_NAMES if (output_directory / name).exists()]
    if not existing_names:
        return
    try:
        spec, _ = load_fit(output_directory / FIT_FILE_NAME, ())
    except HslbaError:
        description = f"{', '.join(existing_names)}, but no readable fit"
    else:
        if spec.digest == model_digest:
            return
        description = "the results of another model or other data"
    raise HslbaError(
        f"--out {str(output_directory)!r} holds {description}. Choose another directory, or pass "
        "--overwrite to replace the files."
    )


@contextlib.contextmanager
def open_output_directory(
    output_directory: Path, sources: Sequence[str], model_digest: str, overwrite: bool
) -> Iterator[None]:
    """Check and create `output_directory`; if the block fails, remove it if it is new and empty.

    Parameters
    ----------
    output_directory
        The value of --out.
    sources
        The input files, directories and wildcards.
    model_digest
        The `Specification.digest` of the model to be fitted.
    overwrite
        Whether the results of another model may be replaced.
    """
    new_directories = [
        path for path in (output_directory, *output_directory.parents) if not path.exists()
    ]
    try:
        with _convert_write_errors(output_directory):
            output_directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=output_directory).close()
        _check_inputs_are_separate(output_directory, sources)
        for file_name in RESULT_FILE_NAMES:
            check_replaceable(output_directory / file_name)
        if not overwrite:
            _check_results_are_of_model(output_directory, model_digest)
        yield
    except BaseException:
        for path in new_directories:
            with contextlib.suppress(OSError):
                path.rmdir()
        raise


@contextlib.contextmanager
def stage_results(output_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, whose result files replace the old ones after the block."""
    with _convert_write_errors(output_directory):
        with tempfile.TemporaryDirectory(dir=output_directory, prefix=TEMPORARY_PREFIX) as name:
            staging_directory = Path(name)
            yield staging_directory
            _replace_results(staging_directory, output_directory)
        for path in output_directory.glob(f"{TEMPORARY_PREFIX}*"):  # left by a killed process
            shutil.rmtree(path, ignore_errors=True)


def _replace_results(staging_directory: Path, output_directory: Path) -> None:
    """Move the staged files into `output_directory`, and roll back if that does not complete.

    All old files leave before a new one arrives, so that not even a kill mixes the two.
    """
    old_file_moves = []
    new_file_moves = []
    for name in RESULT_FILE_NAMES:
        target = output_directory / name
        copy_permissions(target, staging_directory / name)
        if target.exists():
            old_file_moves.append((target, staging_directory / f"old-{name}"))
        new_file_moves.append((staging_directory / name, target))
    moves = [*reversed(old_file_moves), *new_file_moves]  # the others never exist without the fit
    try:
        for source, destination in moves:
            source.replace(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if not source.exists():
                destination.replace(source)
        raise
