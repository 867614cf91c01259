"""Top-down routing over the admitted skills: one action for each visited unit."""

from collections.abc import Mapping, Sequence

from skillgraph.engine.relevance import Admitted
from skillgraph.engine.roles import Request, Verdict, Verifier, Visit
from skillgraph.graph.registry import VerifierRule

Routing = dict[int, Verdict]  # by position, for the visited units of one skill

_WHOLE = 700  # characters under which a subtree is not worth taking apart
_IRRELEVANT = 0.05


def route(
    request: Request,
    skills: Sequence[Admitted],
    rules: Mapping[str, VerifierRule],
    budget: int,
    verifier: Verifier | None,
) -> list[Routing]:
    """Visit all the skills a level at a time. A rule that matches the task overrules any verifier."""
    routings: list[Routing] = [{} for _ in skills]
    ruled = [
        {skill.tree.positions[id]: rule for id, rule in rules.items() if id in skill.tree.positions}
        for skill in skills
    ]
    level = [(i, 0) for i in range(len(skills))]
    while level:
        visits = {}
        for i, position in level:
            verdict = _by_rule(skills[i], position, ruled[i]) or _by_tier(skills[i], position, budget)
            if verdict:
                routings[i][position] = verdict
            else:
                visits[i, position] = _visit(skills[i], position)
        if verifier and visits:
            guidance = [rule for each in ruled for rule in each.values()]
            verdicts = verifier.judge(request, list(visits.values()), guidance)
        else:
            verdicts = [visit.default for visit in visits.values()]
        for (i, position), verdict in zip(visits, verdicts, strict=True):
            routings[i][position] = verdict
        level = [
            (i, child)
            for i, position in level
            if routings[i][position].action == "decompose"
            for child in skills[i].tree.below[position]
        ]
    return routings


def _by_rule(skill: Admitted, position: int, ruled: dict[int, VerifierRule]) -> Verdict | None:
    if not ruled:
        return None
    rule = ruled.get(position)
    if rule and rule.action == "skip":
        return Verdict("skip", f"rule {rule.id}")
    if any(other in skill.tree.subtree(position)[1:] for other in ruled):
        return Verdict("decompose", "a rule names a unit below")
    return Verdict(rule.action, f"rule {rule.id}") if rule else None


def _by_tier(skill: Admitted, position: int, budget: int) -> Verdict | None:
    if position == 0 and skill.choice.tier == "compatible" and skill.size(0) <= budget:
        return Verdict("accept", "the skill is compatible, and fits")
    return None


def _visit(skill: Admitted, position: int) -> Visit:
    """The local verifier's verdict, from the best and the worst unit of the subtree."""
    tree = skill.tree
    below = skill.relevance[position : tree.subtree(position).stop]
    most = float(below.max())
    if position and most < _IRRELEVANT:
        verdict = Verdict("skip", "little in it bears on the task")
    elif not tree.below[position] or skill.size(position) <= _WHOLE:
        verdict = Verdict("accept", f"relevance {most:.2f}")
    else:
        verdict = Verdict("decompose", f"relevance up to {most:.2f}, and long")
    return Visit(tree, position, most, verdict)
