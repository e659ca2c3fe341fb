"""The log-likelihood and its gradient, from coefficients to trials."""
