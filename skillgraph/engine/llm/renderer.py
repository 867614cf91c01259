"""The set-aware renderer: each description is adjusted to the task and to the skills chosen with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from skillgraph.engine.llm.grounding import objection
from skillgraph.engine.llm.role import STRAY, AboutUnit, ModelRole
from skillgraph.engine.roles import Request
from skillgraph.graph.units import Tree
from skillgraph.models.llm import DATA_RULE, Prompt, clip, quote

Level = Literal["original", "cleaned", "set_aware"]  # D0, D1 and D2

# An adapter knows only the wording that it was trained on: a change here needs a new Manifest.format.
_SYSTEM = f"You edit descriptions of skills. {DATA_RULE}"
_ORDERS: dict[Level, str] = {
    "original": "Repeat the skill's description.",
    "cleaned": "Rewrite the skill's description plainly and briefly, keeping its facts.",
    "set_aware": "Rewrite the skill's description: say what it covers in this task, "
    "and what to leave to which of the other skills. Add no fact.",
}
DESCRIPTION_CHARS = 1100  # more than the skill format allows


class Card(NamedTuple):
    name: str
    description: str


class Description(AboutUnit):
    description: str


def render_prompt(
    task: str, skill: Card, others: Sequence[Card], level: Level = "set_aware", trace: str = ""
) -> Prompt:
    """The prompt for the teacher, for the student's training and for the trained renderer alike."""
    description = clip(skill.description, DESCRIPTION_CHARS)
    lines = [
        f"Task: {quote(clip(task, 500))}",
        f"Other skills: {quote([{other.name: clip(other.description, 200)} for other in others])}",
        *([f"Trace of a run: {quote(clip(trace, 600))}"] if trace else []),
        f"Skill: {quote({'name': skill.name, 'description': description})}",
        f'{_ORDERS[level]} Reply {{"description": …}}.',
    ]
    return Prompt(_SYSTEM, "\n".join(lines), max_tokens=len(description.encode()) // 3 + 100)


@dataclass(frozen=True)
class ModelRenderer(ModelRole):
    def render(self, request: Request, trees: Sequence[Tree]) -> list[str]:
        descriptions = [tree.description for tree in trees]
        if len(trees) < 2:
            return descriptions
        cards = [Card(tree.name, tree.description) for tree in trees]
        # The description of a skill with no body is its whole text, which passes through like any body.
        asked = [i for i, tree in enumerate(trees) if has_body(tree)]
        prompts = [render_prompt(request.task, cards[i], cards[:i] + cards[i + 1 :]) for i in asked]
        for i, answer in zip(asked, self.ask(request, prompts, Description), strict=True):
            if answer is None:
                continue
            text = " ".join(answer.reply.description.split())
            cause = objection(text, len(trees[i].description) + 400, request.task, trees[i].text())
            if cause := STRAY if answer.reply.strays(trees[i], 0) else cause:
                self.fall_back(request, cause)
            else:
                descriptions[i] = text
        return descriptions


def has_body(tree: Tree) -> bool:
    return len(tree.units) > 1 or bool(tree.units[0].text[tree.body :].strip())
