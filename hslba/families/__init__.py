"""The built-in emission families, and the API for defining a custom family.

`log` is the link function. The natural logarithm for compiled code is `ln`.
"""

from hslba.families.ddm import DDM
from hslba.families.family import Family, Responses
from hslba.families.guess import GUESS
from hslba.families.lba import LBA
from hslba.families.lnr import LNR
from hslba.families.lognormal import LOGNORMAL
from hslba.families.parameter import BIAS, TAU, Parameter, identity, log, logit
from hslba.families.rdm import RDM
from hslba.families.slba import SLBA
from hslba.families.validation import check_family
from hslba.kernels.emissions.emission import Kernel, Scaled, Trial
from hslba.kernels.emissions.race import Accumulator, Runner, race
from hslba.kernels.runtime.compilation import inline
from hslba.kernels.runtime.special_functions import exp, normal_cdf, normal_pdf, scaled_tail
from hslba.kernels.runtime.special_functions import log as ln

FAMILIES = {family.name: family for family in (SLBA, LBA, RDM, LNR, DDM, LOGNORMAL, GUESS)}

__all__ = [
    "BIAS",
    "FAMILIES",
    "TAU",
    "Accumulator",
    "Family",
    "Kernel",
    "Parameter",
    "Responses",
    "Runner",
    "Scaled",
    "Trial",
    "check_family",
    "exp",
    "identity",
    "inline",
    "ln",
    "log",
    "logit",
    "normal_cdf",
    "normal_pdf",
    "race",
    "scaled_tail",
]
