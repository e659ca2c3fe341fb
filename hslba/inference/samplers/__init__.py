"""The registry of inference methods.

It imports only the standard library, so that the command line can list the methods without loading
NumPy or numba. A method's module is imported when the method runs.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class InferenceMethod:
    """One value of `Model.fit`'s argument `inference_method`.

    Attributes
    ----------
    name
        The argument's value.
    module_name
        The module that defines `run_method`, or `sample_posterior` for a library's NUTS.
    default_tune
        The default number of warm-up draws in each chain.
    is_point_estimate
        Whether the result is one draw of one chain instead of a posterior sample.
    is_library_nuts
        Whether another library runs whole chains, which rules out checkpoints and mode jumps.
    has_parallel_chains
        Whether the chains can run concurrently in this process.
    description
        The algorithm and its software, as a noun phrase for the Methods text.
    """

    name: str
    module_name: str
    default_tune: int
    is_point_estimate: bool = False
    is_library_nuts: bool = False
    has_parallel_chains: bool = False
    description: str = ""


INFERENCE_METHODS = {
    method.name: method
    for method in (
        InferenceMethod(
            name="gibbs",
            module_name="hslba.inference.samplers.gibbs_sampler",
            default_tune=300,
            has_parallel_chains=True,
            description=(
                "Hamiltonian Monte Carlo (Neal, 2011) within Gibbs, with Metropolis jumps between "
                "posterior modes"
            ),
        ),
        InferenceMethod(
            name="nutpie",
            module_name="hslba.inference.samplers.nutpie_sampler",
            default_tune=300,  # the coordinates are whitened, so little adaptation is needed
            is_library_nuts=True,
            has_parallel_chains=True,
            description="the No-U-Turn Sampler (Hoffman & Gelman, 2014) in nutpie",
        ),
        InferenceMethod(
            name="pymc",
            module_name="hslba.inference.samplers.pymc_sampler",
            default_tune=500,
            is_library_nuts=True,
            description=(
                "the No-U-Turn Sampler (Hoffman & Gelman, 2014) in PyMC (Abril-Pla et al., 2023)"
            ),
        ),
        InferenceMethod(
            name="map",
            module_name="hslba.inference.samplers.map_estimate",
            default_tune=0,
            is_point_estimate=True,
        ),
    )
}
DEFAULT_INFERENCE_METHOD = "gibbs"
