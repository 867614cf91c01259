"""Training of the planner and the renderer, which needs torch."""
