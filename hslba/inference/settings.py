"""Validation and defaults of `Model.fit`'s arguments."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from hslba.errors import HslbaError
from hslba.inference.checkpoints import read_checkpoint_seed
from hslba.inference.samplers import DEFAULT_INFERENCE_METHOD, INFERENCE_METHODS, InferenceMethod
from hslba.specification.specification import Specification
from hslba.utils.arguments import get_core_count, require_count, resolve_seed
from hslba.utils.formatting import suggest_name

_GIBBS_OPTIONS = {"target_accept"}


@dataclass(frozen=True)
class InferenceSettings:
    """`Model.fit`'s arguments, validated and with their defaults filled in."""

    draws: int
    tune: int
    chains: int
    cores: int
    random_seed: int
    progressbar: bool
    inference_method: str
    initvals: tuple[Mapping[str, Any], ...] = ()
    checkpoint: Path | None = None
    sampler_options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_arguments(
        cls,
        draws: int = 1000,
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        random_seed: Any = None,
        progressbar: bool = True,
        inference_method: str | None = None,
        initvals: Any = None,
        checkpoint: Any = None,
        **sampler_options: Any,
    ) -> Self:
        """Validate the arguments that `Model.fit` documents; raise `HslbaError` if invalid."""
        nutpie_options = [name for name in sampler_options if name not in _GIBBS_OPTIONS]
        if inference_method is None:
            inference_method = "nutpie" if nutpie_options else DEFAULT_INFERENCE_METHOD
        if inference_method not in INFERENCE_METHODS:
            hint = suggest_name(inference_method, INFERENCE_METHODS)
            raise HslbaError(f"No inference method {inference_method!r}. {hint}")
        method = INFERENCE_METHODS[inference_method]
        if method.is_point_estimate and sampler_options:
            raise HslbaError(
                f"inference_method={method.name!r} takes no sampler options; "
                f"got {next(iter(sampler_options))!r}."
            )
        if method.name == "gibbs" and nutpie_options:
            raise HslbaError(
                "inference_method='gibbs' takes only the sampler option `target_accept`; "
                f"got {nutpie_options[0]!r}."
            )
        if checkpoint is not None:
            checkpoint = _parse_checkpoint(checkpoint, method)
            if random_seed is None:
                random_seed = read_checkpoint_seed(checkpoint)
        counts = {"draws": draws, "tune": tune, "chains": chains, "cores": cores}
        for name, count in counts.items():
            if count is not None or name in ("draws", "chains"):
                require_count(name, count)
        target_accept = sampler_options.get("target_accept", 0.5)
        if not (isinstance(target_accept, Real) and 0 < float(target_accept) < 1):
            raise HslbaError(f"`target_accept` must be between 0 and 1; got {target_accept!r}.")
        return cls(
            draws=int(draws),
            tune=int(tune or method.default_tune),
            chains=int(chains),
            cores=int(cores or get_core_count()),
            random_seed=resolve_seed(random_seed),
            progressbar=bool(progressbar),
            inference_method=inference_method,
            initvals=_parse_initvals(initvals),
            checkpoint=checkpoint,
            sampler_options=sampler_options,
        )

    @property
    def method(self) -> InferenceMethod:
        """The registry's entry for `inference_method`."""
        return INFERENCE_METHODS[self.inference_method]

    def get_identity(self, spec: Specification) -> dict[str, object]:
        """Return all that the draws depend on, by the name that an error message gives it."""
        initvals = [
            sorted((str(name), np.asarray(value).tolist()) for name, value in values.items())
            for values in self.initvals
        ]
        return {
            "model": spec.digest,
            "hslba version": version("hslba"),
            **{name: getattr(self, name) for name in ("draws", "tune", "chains", "random_seed")},
            "target_accept": self.sampler_options.get("target_accept"),
            "initvals": hashlib.sha256(repr(initvals).encode()).hexdigest()[:8]
            if initvals
            else None,
        }

    def apply_model_defaults(self, spec: Specification) -> Self:
        """Return the settings, or raise `HslbaError` if their method cannot fit `spec`."""
        layout = spec.coefficient_layout
        if self.method.is_point_estimate and layout.grouping_factors:
            raise HslbaError(
                "A model with group-level effects has no MAP estimate: its density is unbounded as "
                "a group-level standard deviation goes to 0. Sample it, or write "
                "'0 + participant' instead of '(1|participant)'."
            )
        return self


def _parse_initvals(initvals: Any) -> tuple[Mapping[str, Any], ...]:
    """Convert `None`, one dict of values, or a list of them to a tuple of dicts."""
    points = (
        [] if initvals is None else initvals if isinstance(initvals, list | tuple) else [initvals]
    )
    for point in points:
        if not isinstance(point, Mapping | pd.Series):
            raise HslbaError(
                "`initvals` must be a dict of values by parameter, or a list of such dicts; "
                f"got a {type(point).__name__}."
            )
    return tuple(map(dict, points))


def _parse_checkpoint(checkpoint: Any, method: InferenceMethod) -> Path:
    if not isinstance(checkpoint, str | os.PathLike):
        raise HslbaError(f"`checkpoint` must be the path of a file; got {checkpoint!r}.")
    if method.name != "gibbs":
        raise HslbaError(
            f"`checkpoint` needs inference_method='gibbs', since {method.name!r} cannot be resumed."
        )
    return Path(checkpoint).expanduser()
