"""Hidden Markov model recursions over arrays of emission densities."""
