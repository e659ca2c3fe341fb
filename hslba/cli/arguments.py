"""The argument parser. It imports no numerical library, so that --help is fast."""

import argparse
from pathlib import Path
from typing import Any

import hslba
from hslba.inference.samplers import DEFAULT_INFERENCE_METHOD, INFERENCE_METHODS

#: Keyword arguments of `add_argument`, by the name of the Python argument.
type OptionDefinitions = dict[str, dict[str, Any]]


def _parse_list(text: str) -> list[str]:
    """Split comma-separated text into its non-empty items."""
    return [item.strip() for item in text.split(",") if item.strip()]


_COLUMN_OPTION: dict[str, Any] = {"metavar": "COL"}
_LIST_OPTION: dict[str, Any] = {"action": "extend", "type": _parse_list}
_COUNT_OPTION: dict[str, Any] = {"type": int, "metavar": "N"}

# The flags that are not their Python argument's name with hyphens.
_IRREGULAR_FLAGS = {"keep_columns": "--keep-column", "random_seed": "--seed"}

FILE_OPTIONS: OptionDefinitions = {
    "where": {
        "metavar": "COL[=VALUE]",
        "action": "append",
        "help": "the rows that are trials: those with any value in COL, or with this one; may be "
        "repeated",
    },
    "encoding": {"metavar": "NAME", "help": "the encoding of text files, such as cp1252"},
}
MODEL_OPTIONS: OptionDefinitions = {
    "participant": {
        **_COLUMN_OPTION,
        "help": "the participant column (default: participant); None for a single participant",
    },
    "sequence": {
        **_COLUMN_OPTION,
        "action": "append",
        "help": "the state sequence restarts where this column changes; may be repeated",
    },
    "trial": {**_COLUMN_OPTION, "help": "orders the trials of a sequence (default: row order)"},
    "exclude": {**_COLUMN_OPTION, "help": "true for trials whose responses are excluded"},
    "deadline": {
        "metavar": "TIME|COL",
        "help": "the response deadline, at which trials without a response time are censored",
    },
    "correct_response": {
        "metavar": "COL|RESPONSE",
        "help": "the correct response, for data that are not accuracy-coded",
    },
    "choices": {
        **_LIST_OPTION,
        "metavar": "N|A,B",
        "help": "the number of response options (default: 2), or a list of them",
    },
    "rt_unit": {"choices": ["s", "ms"], "help": "the unit of the response times (default: s)"},
    "family": {
        **_LIST_OPTION,
        "metavar": "NAME|STATE=NAME,...",
        "help": "the emission family (default: slba)",
    },
    "states": {
        **_LIST_OPTION,
        "metavar": "A,B",
        "help": "the state names (default: controlled,guessing)",
    },
    "chance": {
        **_LIST_OPTION,
        "metavar": "A,B",
        "help": "the states fixed at chance, or None (default: the one named guessing)",
    },
    "by_state": {
        **_LIST_OPTION,
        "metavar": "A,B",
        "help": "the parameters that differ between states",
    },
    "priors": {"metavar": "NAME|FILE", "help": "kucharsky2021, or a JSON file of priors"},
    "correlated": {
        "action": "store_true",
        "help": "estimate the correlations among the participant-level random effects",
    },
    "categorical": {
        **_COLUMN_OPTION,
        "action": "append",
        "help": "a numeric column to treat as a factor; may be repeated",
    },
    "time_scale": {
        "type": float,
        "metavar": "FACTOR",
        "help": "multiplies the default priors of times (default: set from the median time)",
    },
    "keep_columns": {
        **_COLUMN_OPTION,
        "action": "append",
        "help": "a column to save in fit.nc although the model does not use it; may be repeated",
    },
}
FIT_OPTIONS: OptionDefinitions = {
    "draws": {**_COUNT_OPTION, "help": "retained draws per chain (default: 1000)"},
    "tune": {**_COUNT_OPTION, "help": "warm-up iterations per chain"},
    "chains": {**_COUNT_OPTION, "help": "the number of chains (default: 4)"},
    "cores": {**_COUNT_OPTION, "help": "the number of CPU cores (default: all)"},
    "target_accept": {
        "type": float,
        "metavar": "P",
        "help": "the target acceptance rate; a higher rate gives a smaller step size "
        "(default: 0.94; 0.8 for large models)",
    },
    "inference_method": {
        "choices": list(INFERENCE_METHODS),
        "help": f"(default: {DEFAULT_INFERENCE_METHOD})",
    },
}


class _StoreOnceAction(argparse.Action):
    """Rejects a repeated option, of which argparse would silently keep the last value."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if hasattr(namespace, self.dest):
            parser.error(f"{option_string} can be given only once")
        setattr(namespace, self.dest, values)


def format_flag(argument_name: str) -> str:
    """Return the flag for a Python argument name, such as --rt-unit for `rt_unit`."""
    return _IRREGULAR_FLAGS.get(argument_name, f"--{argument_name.replace('_', '-')}")


def _add_option_group(
    parser: argparse.ArgumentParser, title: str, options: OptionDefinitions
) -> None:
    """Add options that are absent from the namespace unless given, so Python's defaults apply."""
    group = parser.add_argument_group(title, argument_default=argparse.SUPPRESS)
    for name, definition in options.items():
        group.add_argument(
            format_flag(name), dest=name, **{"action": _StoreOnceAction, **definition}
        )


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the commands `demo`, `fit` and `compare`."""
    parser = argparse.ArgumentParser(
        "hslba", description="Hidden Markov models of controlled responding and guessing."
    )
    parser.add_argument("--version", action="version", version=f"hslba {hslba.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)

    demo_parser = subparsers.add_parser("demo", help="fit a simulated data set")
    demo_parser.add_argument(
        "--out",
        type=Path,
        default=Path("hslba-demo"),
        metavar="DIR",
        help="the output directory (default: hslba-demo)",
    )

    fit_parser = subparsers.add_parser(
        "fit", help="fit your data, and write tables, the fit and a report"
    )
    fit_parser.add_argument(
        "data",
        nargs="+",
        metavar="DATA",
        help="files, directories, wildcards, or the name of a data set",
    )
    fit_parser.add_argument(
        "--formula",
        action="append",
        metavar="LINE",
        help="repeat for each line (default: 'c(rt, correct) ~ 1 + (1|participant)')",
    )
    fit_parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the output directory"
    )
    _add_option_group(fit_parser, "files", FILE_OPTIONS)
    _add_option_group(fit_parser, "model", MODEL_OPTIONS)

    compare_parser = subparsers.add_parser("compare", help="compare saved fits of the same trials")
    compare_parser.add_argument("fits", nargs="+", type=Path, metavar="FIT.nc")
    compare_parser.add_argument(
        "--method", choices=["loo", "kfold", "bridge"], default="loo", help="(default: loo)"
    )

    for subparser in (demo_parser, fit_parser):
        subparser.add_argument(
            "--overwrite",
            action="store_true",
            help="replace the results or the checkpoint of another model or other data in --out",
        )
        _add_option_group(subparser, "sampling", FIT_OPTIONS)
    for subparser in (demo_parser, fit_parser, compare_parser):
        subparser.add_argument(
            "--seed", **_COUNT_OPTION, help="the random seed, for reproducible results"
        )
    return parser
