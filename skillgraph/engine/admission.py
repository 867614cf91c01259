"""From a plan to the skills that a task gets, each with its tier and the reason."""

import numpy as np

from skillgraph.engine.candidates import Candidates
from skillgraph.engine.options import Options
from skillgraph.engine.planner import Plan
from skillgraph.engine.result import SkillChoice, Tier
from skillgraph.graph.registry import VerifierRule


def admit(
    candidates: Candidates, plan: Plan, is_open: bool, rules: dict[str, VerifierRule], options: Options
) -> list[tuple[int, SkillChoice]]:
    """The best ten candidates and every admitted one, best first, each with its place among the candidates."""
    choices: list[tuple[int, SkillChoice]] = []
    taken = 0
    for rank, i in enumerate(np.argsort(-plan.scores, kind="stable").tolist()):
        id, score = candidates.ids[i], float(plan.scores[i])
        tier: Tier = "compatible" if score >= plan.compatible else "partial"
        reason = f"at or above the threshold of {plan.threshold:.2f}"
        if rule := rules.get(id):
            tier, reason = "mismatched" if rule.action == "skip" else tier, f"rule {rule.id}"
        elif options.top_k is not None:
            tier, reason = (tier if taken < options.top_k else "mismatched"), f"fixed top {options.top_k}"
        elif not is_open:
            tier, reason = "mismatched", "the gate is closed"
        elif score < plan.threshold or taken >= min(plan.most, options.max_skills):
            tier, reason = "mismatched", f"under the threshold of {plan.threshold:.2f}"
        taken += tier != "mismatched"
        if rank < 10 or tier != "mismatched":
            choices.append((i, SkillChoice(id, score, tier, reason)))
    return choices
