"""Learning a planner from measured Δ."""
