"""Describes the data, model, priors and inference for the Methods section of a paper."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hslba.families import Family
from hslba.inference.samplers import INFERENCE_METHODS
from hslba.kernels.emissions import lapses
from hslba.plots.base.style import format_count
from hslba.reporting.references import FAMILY_DESCRIPTIONS, REFERENCES
from hslba.results.partitions import TrialPartition
from hslba.results.posterior_draws import PosteriorDraws
from hslba.results.summary_statistics import summarize_draws
from hslba.specification.design.coefficient_blocks import CoefficientKind
from hslba.specification.formatting import format_prior
from hslba.specification.parameters.state_parameters import LAPSE
from hslba.specification.specification import Specification

#: What each check of `diagnose` that concerns the sampler reports if it fails.
_SAMPLER_FAILURES = {
    "optimiser": "The optimization did not converge.",
    "R-hat": "By this diagnostic, the chains had not converged.",
    "effective sample size": "The effective sample size was too low for stable intervals.",
}


class MethodsText(NamedTuple):
    """The paragraphs of a Methods section and the references that they cite."""

    paragraphs: list[str]
    references: list[str]


def build_methods_text(
    posterior: PosteriorDraws, coefficient_summary: pd.DataFrame, findings: pd.DataFrame
) -> MethodsText:
    """Write the Methods section for a fit.

    Parameters
    ----------
    posterior : PosteriorDraws
        The fit. Only what its `idata` records is reported: `pm.sample` records less than
        `Model.fit`, and neither records how the data were trimmed beforehand.
    coefficient_summary : pandas.DataFrame
        The summary at the level "coefficients", for R-hat and the effective sample sizes.
    findings : pandas.DataFrame
        The result of `diagnose`.

    Returns
    -------
    MethodsText
    """
    spec = posterior.spec
    idata = posterior.idata
    assert idata is not None
    failed_checks = set(findings["check"])
    inference_sentences = [
        *_describe_inference(idata),
        *_describe_convergence(posterior, coefficient_summary),
        *(text for check, text in _SAMPLER_FAILURES.items() if check in failed_checks),
    ]
    if not posterior.is_point_estimate:
        inference_sentences.append("We report equal-tailed 90% credible intervals.")
    paragraphs = [
        " ".join([*_describe_data(spec), *_describe_model(spec), *_describe_parameters(spec)]),
        " ".join(_describe_priors(spec)),
        " ".join([*inference_sentences, *_describe_software(idata)]),
    ]
    text = " ".join(paragraphs)
    references = [reference for citation, reference in REFERENCES.items() if citation in text]
    return MethodsText(paragraphs, references)


def _join_items(items: Iterable[object]) -> str:
    """Join one or more items as "a, b and c"."""
    *leading_items, last_item = map(str, items)
    return f"{', '.join(leading_items)} and {last_item}" if leading_items else last_item


def _group_by_description(pairs: Iterable[tuple[object, str]]) -> list[tuple[str, str]]:
    """Merge (name, description) pairs with equal descriptions, in order of first occurrence."""
    names_by_description: dict[str, list[object]] = {}
    for name, description in pairs:
        names_by_description.setdefault(description, []).append(name)
    return [
        (_join_items(names), description) for description, names in names_by_description.items()
    ]


def _describe_data(spec: Specification) -> Iterator[str]:
    """Yield the sentences on sample size, exclusions and censoring."""
    trials = spec.trials
    is_included = ~trials.responses.excluded
    participant_count = np.unique(trials.participant_index[is_included]).size
    sequence_count = np.unique(np.cumsum(trials.is_sequence_start)[is_included]).size
    trial_noun = "simulated trial" if trials.data.attrs.get("simulated") else "trial"
    sequence_phrase = ""
    if _has_transitions(spec):
        sequence_phrase = f" in {format_count(sequence_count, 'sequence')},"
    yield (
        f"We analyzed {format_count(int(is_included.sum()), trial_noun)} from "
        f"{format_count(participant_count, 'participant')},{sequence_phrase} with "
        f"{spec.options.choice_count} response options."
    )
    # A count of 0 is not stated, since rows may have been removed before the model saw the data.
    if excluded_count := int(trials.responses.excluded.sum()):
        yield (
            f"We excluded {format_count(excluded_count, 'further trial')} by treating the "
            "responses as missing."
        )
    if censored_count := int((trials.responses.censored & is_included).sum()):
        yield (
            f"The analyzed trials include {format_count(censored_count, 'timeout')}, which we "
            "treated as right-censored at the response deadline."
        )


def _has_transitions(spec: Specification) -> bool:
    """Return whether any trial's state depends on that of an earlier trial."""
    return len(spec.states) > 1 and not spec.trials.is_sequence_start.all()


def _describe_family(family: Family) -> str:
    """Return a noun phrase for `family`, with its citation if it has one."""
    if not family.is_built_in:
        return f"the custom emission family {family.name}"
    return FAMILY_DESCRIPTIONS.get(family.name, f"hslba's {family.name} emission family")


def _describe_model(spec: Specification) -> Iterator[str]:
    """Yield the sentences on the states, emission families and lapses."""
    state_phrase = f"{len(spec.states)} latent states ({_join_items(spec.states)})"
    if len(spec.states) == 1:
        yield "We fitted a model with a single state."
    elif _has_transitions(spec):
        yield (
            f"We fitted a hidden Markov model (Kucharský et al., 2021) with {state_phrase}. The "
            "state sequence was marginalized with the forward algorithm."
        )
    else:
        yield (
            f"We fitted a finite mixture model with {state_phrase}, in which each trial's state "
            "was independent of the others given the parameters."
        )
    families = _group_by_description(
        (state, _describe_family(family)) for state, family in spec.families.items()
    )
    family_phrases = [
        description + (f" for {states}" if len(families) > 1 else "")
        for states, description in families
    ]
    yield f"Response times and choices were modeled jointly with {_join_items(family_phrases)}."
    if any(item.parameter is LAPSE and item.value != 0 for item in spec.state_parameters):
        yield (
            "The likelihood included a mixture component for lapse (contaminant) responses, with "
            "a uniformly distributed choice and a Lomax-distributed response time "
            f"(shape {lapses.SHAPE:g}, scale {lapses.SCALE * spec.time_scale:g} s)."
        )


def _describe_parameters(spec: Specification) -> Iterator[str]:
    """Yield the sentences on the estimated parameters, their predictors and the fixed values."""
    estimated = _group_by_description(
        (item, f"{item.parameter.about}; {item.parameter.link.name} link") for item in spec.designs
    )
    yield f"We estimated {'; '.join(f'{names} ({about})' for names, about in estimated)}."
    predictors = _group_by_description((item, design.text) for item, design in spec.designs.items())
    if len(predictors) == 1:
        yield f"Each parameter had the linear predictor {predictors[0][1]}."
    else:
        predictor_phrases = [f"{predictor} for {names}" for names, predictor in predictors]
        yield f"The linear predictors were {'; '.join(predictor_phrases)}."
    fixed_phrases = [
        f"{item} at {item.value:.4g}" + ("" if item.line else " (chance)")
        for item in spec.state_parameters
        if item.is_displayed and not item.is_estimated
    ]
    if fixed_phrases:
        yield f"We fixed {_join_items(fixed_phrases)}."


def _describe_priors(spec: Specification) -> Iterator[str]:
    """Yield the sentences that list every prior."""
    layout = spec.coefficient_layout
    blocks = layout.select_blocks(
        CoefficientKind.BASELINE, CoefficientKind.SLOPE, CoefficientKind.GROUP_EFFECT
    )
    yield (
        "The priors were as follows, on the link scale unless otherwise stated, with time in "
        "seconds."
    )
    for names, priors in _group_by_description(
        (
            item,
            "; ".join(
                format_prior(spec, block) for block in blocks if block.state_parameter is item
            ),
        )
        for item in spec.designs
    ):
        yield f"For {names}: {priors}."
    if layout.correlation_block:
        yield (
            "For the correlations among the participant-level random effects: "
            f"{layout.correlation_block.prior} (Lewandowski et al., 2009)."
        )


def _describe_inference(idata: xr.DataTree) -> Iterator[str]:
    """Yield the sentences on the inference method, its settings and its divergences."""
    posterior = idata["posterior"]
    attrs = posterior.attrs
    statistics = idata.children.get("sample_stats", xr.DataTree())
    method = INFERENCE_METHODS.get(attrs.get("inference_method", ""))
    if method is not None:
        if method.is_point_estimate:
            yield "We report maximum a posteriori (MAP) estimates, without credible intervals."
            return
        options = json.loads(attrs["sampler_options"]) | {"seed": attrs["random_seed"]}
        option_text = _join_items(f"{name} = {value}" for name, value in options.items())
        # A sampler that runs on until it converges discards more iterations than `tune`.
        warmup_count = statistics.attrs.get("warmup_iterations", attrs["tuning_steps"])
        yield (
            f"We sampled from the posterior with {method.description}, discarding "
            f"{warmup_count:,} warm-up iterations per chain ({option_text})."
        )
    thinning = statistics.attrs.get("thinning", 1)
    thinning_phrase = f", after thinning by a factor of {thinning}" if thinning > 1 else ""
    yield (
        f"We retained {format_count(posterior.sizes['chain'], 'chain')} of "
        f"{format_count(posterior.sizes['draw'], 'draw')}{thinning_phrase}."
    )
    if "diverging" in statistics:
        divergence_count = int(statistics["diverging"].sum())
        yield f"Of the retained draws, {divergence_count:,} had a divergent transition."


def _describe_convergence(
    posterior: PosteriorDraws, coefficient_summary: pd.DataFrame
) -> Iterator[str]:
    """Yield the sentences on the worst diagnostics of the quantities that `diagnose` checks."""
    if coefficient_summary["r_hat"].isna().all():
        return
    spec = posterior.spec
    partition = TrialPartition.from_columns(spec, "participant")
    natural_draws = partition.compute_parameter_draws(posterior, list(spec.designs))
    participant_summary = summarize_draws(natural_draws.reshape(*posterior.shape, -1))
    summary = pd.concat([coefficient_summary, participant_summary])
    # Rounded outward, so that the stated bounds hold.
    max_r_hat = np.ceil(summary["r_hat"].max() * 1000) / 1000
    min_bulk_ess, min_tail_ess = np.floor(summary[["ess_bulk", "ess_tail"]].min())
    yield (
        "Across the population-level coefficients and each participant's parameters, R-hat was at "
        f"most {max_r_hat:.3f}, and the bulk and tail effective sample sizes were at least "
        f"{min_bulk_ess:,.0f} and {min_tail_ess:,.0f}, respectively (Vehtari et al., 2021), as "
        "defined in ArviZ (Martin et al., 2026)."
    )


def _describe_software(idata: xr.DataTree) -> Iterator[str]:
    """Yield the sentence on software versions, if the fit records any."""
    versions = [
        f"{str(name).removesuffix('_version')} {version}"
        for name, version in idata["posterior"].attrs.items()
        if str(name).endswith("_version")
    ]
    if versions:
        yield f"The installed software versions were {_join_items(versions)}."
