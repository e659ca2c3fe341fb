"""Prior distributions, and their assignment to coefficients."""
