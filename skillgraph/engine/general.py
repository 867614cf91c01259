"""The general planner, which ships with the package and needs nothing measured."""

import numpy as np

from skillgraph.engine.candidates import Candidates
from skillgraph.engine.planner import Plan


class GeneralPlanner:
    def plan(self, candidates: Candidates) -> Plan:
        signals = candidates.signals
        names = "seed", "seed", "seed", "section", "phrase", "name_said"
        logits = 2 * sum(signals[name] / max(signals[name].max(), 1e-9) for name in names)
        scores = np.exp(logits - logits.max())
        scores /= scores.sum()
        return Plan(scores, float(signals["dense"].max()), 0.3, 0.25 * scores.max(), 0.6, companions=True)
