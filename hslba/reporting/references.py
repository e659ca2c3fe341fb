"""The works that the Methods text can cite."""

#: Full references, by in-text citation, in alphabetical order.
REFERENCES = {
    "Abril-Pla et al., 2023": (
        "Abril-Pla, O., Andreani, V., Carroll, C., Dong, L., Fonnesbeck, C. J., Kochurov, M., "
        "Kumar, R., Lao, J., Luhmann, C. C., Martin, O. A., Osthege, M., Vieira, R., Wiecki, T., & "
        "Zinkov, R. (2023). PyMC: A modern and comprehensive probabilistic programming framework "
        "in Python. PeerJ Computer Science, 9, e1516. doi:10.7717/peerj-cs.1516"
    ),
    "Brown & Heathcote, 2008": (
        "Brown, S. D., & Heathcote, A. (2008). The simplest complete model of choice response "
        "time: Linear ballistic accumulation. Cognitive Psychology, 57(3), 153-178."
    ),
    "Heathcote & Love, 2012": (
        "Heathcote, A., & Love, J. (2012). Linear deterministic accumulator models of simple "
        "choice. Frontiers in Psychology, 3, 292. doi:10.3389/fpsyg.2012.00292"
    ),
    "Hoffman & Gelman, 2014": (
        "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn Sampler: Adaptively setting path "
        "lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research, 15(47), "
        "1593-1623."
    ),
    "Kucharský et al., 2021": (
        "Kucharský, Š., Tran, N.-H., Veldkamp, K., Raijmakers, M., & Visser, I. (2021). Hidden "
        "Markov models of evidence accumulation in speeded decision tasks. Computational Brain & "
        "Behavior, 4, 416-441. doi:10.1007/s42113-021-00115-0"
    ),
    "Lewandowski et al., 2009": (
        "Lewandowski, D., Kurowicka, D., & Joe, H. (2009). Generating random correlation matrices "
        "based on vines and extended onion method. Journal of Multivariate Analysis, 100(9), "
        "1989-2001. doi:10.1016/j.jmva.2009.04.008"
    ),
    "Martin et al., 2026": (
        "Martin, O. A., Abril-Pla, O., Deklerk, J., Axen, S. D., Carroll, C., Hartikainen, A., & "
        "Vehtari, A. (2026). ArviZ: A modular and flexible library for exploratory analysis of "
        "Bayesian models. Journal of Open Source Software, 11(119), 9889. doi:10.21105/joss.09889"
    ),
    "Neal, 2011": (
        "Neal, R. M. (2011). MCMC using Hamiltonian dynamics. In S. Brooks, A. Gelman, G. Jones, & "
        "X.-L. Meng (Eds.), Handbook of Markov chain Monte Carlo (pp. 113-162). Chapman and "
        "Hall/CRC. doi:10.1201/b10905-6"
    ),
    "Ratcliff, 1978": (
        "Ratcliff, R. (1978). A theory of memory retrieval. Psychological Review, 85(2), 59-108. "
        "doi:10.1037/0033-295X.85.2.59"
    ),
    "Tillman et al., 2020": (
        "Tillman, G., Van Zandt, T., & Logan, G. D. (2020). Sequential sampling models without "
        "random between-trial variability: The racing diffusion model of speeded decision making. "
        "Psychonomic Bulletin & Review, 27(5), 911-936. doi:10.3758/s13423-020-01719-6"
    ),
    "Vehtari et al., 2021": (
        "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. (2021). "
        "Rank-normalization, folding, and localization: An improved R-hat for assessing "
        "convergence of MCMC. Bayesian Analysis, 16(2), 667-718. doi:10.1214/20-BA1221"
    ),
}

#: A noun phrase for each built-in family that has a published source.
FAMILY_DESCRIPTIONS = {
    "ddm": "the diffusion decision model (Ratcliff, 1978)",
    "lba": "the linear ballistic accumulator (Brown & Heathcote, 2008)",
    "lnr": "the lognormal race (Heathcote & Love, 2012)",
    "rdm": "the racing diffusion model (Tillman et al., 2020)",
    "slba": "the simplified linear ballistic accumulator (Kucharský et al., 2021)",
}
