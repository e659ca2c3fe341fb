"""The implementations of the commands."""

import contextlib
import json
import re
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from hslba.cli.arguments import FILE_OPTIONS, FIT_OPTIONS, MODEL_OPTIONS
from hslba.cli.output_directory import (
    CHECKPOINT_FILE_NAME,
    RESULT_FILE_NAMES,
    open_output_directory,
    stage_results,
)
from hslba.data import DATASETS, load_data, read_trials
from hslba.errors import DataError, HslbaError, PriorError
from hslba.inference.samplers import DEFAULT_INFERENCE_METHOD
from hslba.inference.settings import InferenceSettings
from hslba.model import Model, load
from hslba.results.serialization import decode_priors
from hslba.specification.formula.formula import Formula
from hslba.utils.atomic_io import write_csv


def run_demo(arguments: Namespace) -> None:
    """Fit the default model to the simulated data set."""
    print(
        "These data are simulated, from the estimates in Appendix B of Kucharský et al. (2021).\n"
    )
    model = Model(_build_default_formula("participant"), load_data("dutilh2010_simulated"))
    _run_analysis(model, arguments)


def run_fit(arguments: Namespace) -> None:
    """Fit the model that `arguments` specify to files or a named data set."""
    options = _parse_model_options(arguments)
    file_options = _parse_file_options(arguments)
    sources = arguments.data
    has_file_column = False
    if len(sources) == 1 and sources[0] in DATASETS and not Path(sources[0]).is_file():
        if file_options:
            raise HslbaError(
                f"`{next(iter(file_options))}` applies to files; {sources[0]!r} is a data set."
            )
        data = load_data(sources[0])
    else:
        data = read_trials(sources, **file_options)
        is_single_file = len(sources) == 1 and Path(sources[0]).expanduser().is_file()
        has_file_column = not is_single_file and "file" in data
    if has_file_column:
        options["sequence"] = ["file", *options.get("sequence", [])]
    participant_column = options.get("participant", "participant")
    formula_lines = arguments.formula or [_build_default_formula(participant_column)]
    try:
        model = Model(Formula(*formula_lines), data, **options)
    except DataError:
        # Raise the error again with row labels that refer to the files. A fit keeps the RangeIndex.
        labeled_data = data.set_axis(_build_row_labels(data, has_file_column))
        Model(Formula(*formula_lines), labeled_data, **options)
        raise
    _run_analysis(model, arguments)


def run_compare(arguments: Namespace) -> None:
    """Print the comparison of saved fits."""
    from hslba.studies import compare  # slow to import, and unused by the other commands

    fits = {str(path): load(path) for path in arguments.fits}
    table = compare(fits, method=arguments.method, random_seed=arguments.seed)
    print(table.to_string(float_format="{:.2f}".format))


COMMANDS = {"demo": run_demo, "fit": run_fit, "compare": run_compare}


def _build_row_labels(data: pd.DataFrame, has_file_column: bool) -> pd.Index:
    """Label each row with its one-based number within its file."""
    if not has_file_column:
        return pd.RangeIndex(1, len(data) + 1)
    row_numbers = data.groupby("file").cumcount() + 1
    return pd.Index(row_numbers.astype(str) + " of " + data["file"])


def _build_default_formula(participant_column: str | None) -> str:
    """Return the intercept-only formula, with random intercepts if there are participants."""
    if participant_column is None:
        return "c(rt, correct) ~ 1"
    is_identifier = re.fullmatch(r"[A-Za-z][\w.]*", participant_column)
    grouping_factor = participant_column if is_identifier else f"`{participant_column}`"
    return f"c(rt, correct) ~ 1 + (1|{grouping_factor})"


def _parse_family(items: list[str]) -> str | dict[str, str]:
    """Convert the items of --family to one family name, or to family names by state."""
    if len(items) == 1 and "=" not in items[0]:
        return items[0]
    partitions = (item.partition("=") for item in items)
    family_by_state = {state.strip(): name.strip() for state, _, name in partitions}
    if len(family_by_state) < len(items) or not all(family_by_state.values()):
        raise HslbaError(
            "--family must be one name, or STATE=NAME once for each state; "
            f"got {','.join(items)!r}."
        )
    return family_by_state


def _read_priors(path: str) -> Any:
    """Read the argument `priors` of `Model` from a JSON file."""
    try:
        encoded_priors = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise PriorError(f"Cannot read the priors in {path!r}: {error}.") from None
    return decode_priors(encoded_priors)


def _parse_file_options(arguments: Namespace) -> dict[str, Any]:
    """Convert the file options to keyword arguments of `read_trials`."""
    options = {name: value for name, value in vars(arguments).items() if name in FILE_OPTIONS}
    if "where" in options:
        options["where"] = _parse_where(options["where"])
    return options


def _parse_where(conditions: list[str]) -> list[str | dict[str, list[str]]]:
    """Convert the values of --where; several values for one column are alternatives."""
    values_by_column: dict[str, list[str]] = {}
    for condition in filter(None, conditions):  # --where "" alone keeps all rows
        column, separator, value = condition.partition("=")
        if not column or (separator and not value):
            raise HslbaError(f"--where must be COLUMN or COLUMN=VALUE; got {condition!r}.")
        values_by_column.setdefault(column, []).extend([value] if separator else [])
    return [{column: values} if values else column for column, values in values_by_column.items()]


def _parse_model_options(arguments: Namespace) -> dict[str, Any]:
    """Convert the model options to keyword arguments of `Model`."""
    options = {name: value for name, value in vars(arguments).items() if name in MODEL_OPTIONS}
    if options.get("participant", "").lower() == "none":
        options["participant"] = None
    if [state.lower() for state in options.get("chance", ())] == ["none"]:
        options["chance"] = []
    if "deadline" in options:
        with contextlib.suppress(ValueError):  # otherwise it is a column name
            options["deadline"] = float(options["deadline"])
    if len(choices := options.get("choices", ())) == 1:
        options["choices"] = int(choices[0]) if choices[0].isdecimal() else choices[0]
    if "family" in options:
        options["family"] = _parse_family(options["family"])
    if Path(options.get("priors", "")).suffix:
        options["priors"] = _read_priors(options["priors"])
    return options


def _fit_with_checkpoint(
    model: Model, fit_options: dict[str, Any], checkpoint_path: Path, overwrite: bool
) -> xr.DataTree:
    """Fit or resume; with `overwrite`, restart if the checkpoint is damaged or of another fit."""
    try:
        return model.fit(checkpoint=checkpoint_path, **fit_options)
    except HslbaError as error:
        # A checkpoint that only failed to be written, as on a full disk, is still valid.
        is_rejected = repr(str(checkpoint_path)) in str(error) and error.__cause__ is None
        if not is_rejected:
            raise
        if not overwrite:
            cause = str(error).partition(" Delete it")[0]
            raise HslbaError(
                f"{cause} Choose another --out, or pass --overwrite to discard it."
            ) from None
    checkpoint_path.unlink()
    return model.fit(checkpoint=checkpoint_path, **fit_options)


def _write_results(model: Model, idata: xr.DataTree, output_directory: Path) -> pd.DataFrame:
    """Replace the result files in `output_directory`, and return the participants' summary."""
    with stage_results(output_directory) as staging_directory:
        fit_path, summary_path, coefficients_path, report_path = (
            staging_directory / file_name for file_name in RESULT_FILE_NAMES
        )
        model.save(idata, fit_path)
        participant_summary = model.summary(idata)
        write_csv(participant_summary, summary_path)
        write_csv(model.summary(idata, "coefficients"), coefficients_path)
        model.report(idata, report_path)
    return participant_summary


def _run_analysis(model: Model, arguments: Namespace) -> None:
    """Fit `model`, write the output files and print the summaries."""
    fit_options = {name: value for name, value in vars(arguments).items() if name in FIT_OPTIONS}
    fit_options["random_seed"] = arguments.seed
    # Validate before creating the output directory, so that invalid input leaves no files.
    model.spec.require_responses()
    settings = InferenceSettings.from_arguments(**fit_options).apply_model_defaults(model.spec)
    uses_checkpoint = settings.inference_method == DEFAULT_INFERENCE_METHOD
    checkpoint_path = arguments.out / CHECKPOINT_FILE_NAME
    sources = getattr(arguments, "data", [])
    with open_output_directory(arguments.out, sources, model.spec.digest, arguments.overwrite):
        print(model, end="\n\n", flush=True)
        if uses_checkpoint:
            idata = _fit_with_checkpoint(model, fit_options, checkpoint_path, arguments.overwrite)
        else:
            idata = model.fit(**fit_options)
        participant_summary = _write_results(model, idata, arguments.out)
        if uses_checkpoint or arguments.overwrite:
            checkpoint_path.unlink(missing_ok=True)
    print(_format_summary(participant_summary))
    print("\nPopulation")
    print(_format_summary(model.summary(idata, "population")))
    print(f"\nWrote {', '.join(RESULT_FILE_NAMES)} to {arguments.out}")


def _format_summary(summary: pd.DataFrame) -> str:
    """Format `summary` with three decimals, and with integer effective sample sizes."""
    formatters = dict.fromkeys(["ess_bulk", "ess_tail"], "{:.0f}".format)
    return summary.to_string(float_format="{:.3f}".format, formatters=formatters, na_rep="")
