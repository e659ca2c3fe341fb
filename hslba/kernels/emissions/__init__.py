"""The emission interface, the race of accumulators and the lapse distribution."""
