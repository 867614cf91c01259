"""Top-down routing over the admitted skills: one action for each visited unit."""

from collections.abc import Mapping, Sequence

from skillgraph.engine.relevance import Admitted
from skillgraph.engine.roles import Request, Verdict, Verifier, Visit
from skillgraph.graph.registry import Registry, VerifierRule

Routing = dict[int, Verdict]  # by position, for the visited units of one skill

# Characters up to which a subtree is judged as one, unless it has subsections to judge.
_WHOLE, _WHOLE_WITH_SUBSECTIONS = 1_200, 500
# The relevance that a section needs, in SKILL.md and in a file beside it.
_NEEDED, _NEEDED_BESIDE = 0.06, 0.5


def route(
    request: Request,
    skills: Sequence[Admitted],
    rules: Mapping[str, VerifierRule],
    registry: Registry,
    budget: int,
    verifier: Verifier | None,
) -> list[Routing]:
    """Visit all the skills a level at a time. A rule that matches the task overrules any verifier."""
    routings: list[Routing] = [{} for _ in skills]
    settled = [_settled(skill, rules, registry) for skill in skills]
    guidance = [rule for rule in registry.rules if any(rule.unit in skill.tree.positions for skill in skills)]
    room = budget if sum(skill.size(0) for skill in skills) <= budget else 0
    level = [(i, 0) for i in range(len(skills))]
    while level:
        visits = {}
        for i, position in level:
            skill = skills[i]
            fits = (
                position == 0
                and len(skill.tree.files) == 1
                and skill.size(0) <= max(room, budget * skill.share)
            )
            if position in settled[i]:
                routings[i][position] = settled[i][position]
            elif fits and skill.choice.tier == "compatible":
                routings[i][position] = Verdict("accept", "the skill is compatible, and fits")
            else:
                visits[i, position] = _visit(skill, position, budget)
        if verifier and visits:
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


def _settled(skill: Admitted, rules: Mapping[str, VerifierRule], registry: Registry) -> Routing:
    """The verdicts that need no verifier: by a rule, or by measured harm. The way down to them is opened."""
    units, settled = skill.tree.units, {}
    for position, unit in enumerate(units if rules or registry.deltas else ()):
        delta = registry.deltas.get(unit.id)
        if rule := rules.get(unit.id):
            settled[position] = Verdict(rule.action, f"rule {rule.id}", binding=True)
        elif position and delta and delta.is_harmful:
            settled[position] = Verdict("skip", f"measured as harmful: Δ = {delta.mean:.2f}", binding=True)
    for position in list(settled):
        while (position := units[position].under) >= 0:
            if position not in settled or settled[position].action != "skip":
                settled[position] = Verdict(
                    "decompose", "a unit below has a rule, or was measured as harmful"
                )
    return settled


def _visit(skill: Admitted, position: int, budget: int) -> Visit:
    """The local verifier's verdict. It never rewrites."""
    tree = skill.tree
    stop = tree.subtree(position).stop
    unit, most = tree.units[position], max(skill.relevance[position:stop])
    size = skill.sizes[stop] - skill.sizes[position]
    needed = _NEEDED if unit.file == tree.units[0].file else _NEEDED_BESIDE
    has_subsections = size > _WHOLE_WITH_SUBSECTIONS and any(
        tree.units[child].kind == "section" for child in tree.below[position]
    )
    whole = min(_WHOLE_WITH_SUBSECTIONS if has_subsections else _WHOLE, budget / 2)
    if unit.kind == "script":
        verdict = Verdict("skip", "a script is run, not read")
    elif position and most < needed and _skippable(skill, position):
        verdict = Verdict("skip", f"relevance {most:.2f} is too low")
    elif not tree.below[position] or (position and size <= whole):
        verdict = Verdict("accept", f"relevance {most:.2f}")
    else:
        verdict = Verdict("decompose", f"relevance up to {most:.2f}, and too long to judge as one")
    return Visit(tree, position, most, verdict)


def _skippable(skill: Admitted, position: int) -> bool:
    """Sections are skipped, not the paragraphs inside one. If no section stands out, none is ruled out."""
    is_section = skill.tree.units[position].kind in ("section", "file")
    return is_section and (skill.peak > 0.3 or skill.tree.units[position].kind == "file")
