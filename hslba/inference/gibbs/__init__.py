"""Hamiltonian Monte Carlo within Gibbs, with jumps between the modes of each participant."""
