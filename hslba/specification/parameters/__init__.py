"""The parameters of each state, and their formula lines."""
