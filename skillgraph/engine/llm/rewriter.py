"""The rewriter: one unit adapted to one task. What it writes is never stored."""

from collections.abc import Sequence
from dataclasses import dataclass

from skillgraph.engine.llm.grounding import objection
from skillgraph.engine.llm.role import STRAY, SYSTEM, AboutUnit, ModelRole, opening
from skillgraph.engine.roles import Request
from skillgraph.graph.units import Tree
from skillgraph.models.llm import Prompt, clip, quote

_LONGEST = 3000  # characters

_INSTRUCTIONS = """Adapt one unit of a skill to this task. Change only the details that do not fit, such as \
names, paths and values, and drop what does not apply. Keep its commands, its warnings and its Markdown. \
Add no fact, and do not solve the task.

"""
_QUESTION = '\nReply {"text": …} with the adapted text.'


class Rewrite(AboutUnit):
    text: str


def source(tree: Tree, position: int) -> str:
    """The text that a rewrite stands for. A policy's front matter is no part of it."""
    return tree.text(position)[tree.body if position == 0 else 0 :].strip()


@dataclass(frozen=True)
class ModelRewriter(ModelRole):
    def rewrite(self, request: Request, units: Sequence[tuple[Tree, int]]) -> list[str | None]:
        prompts = [_prompt(request.task, tree, position) for tree, position in units]
        texts: list[str | None] = []
        for (tree, position), answer in zip(units, self.ask(request, prompts, Rewrite), strict=True):
            cause = answer and _objection(answer.reply, request.task, tree, position)
            if cause:
                self.fall_back(request, cause)
            texts.append(answer.reply.text.strip() if answer and not cause else None)
        return texts


def _room(original: str) -> int:
    """The most characters that a rewrite may have."""
    return len(original) * 3 // 2 + 300


def _prompt(task: str, tree: Tree, position: int) -> Prompt:
    original = source(tree, position)
    unit = {"id": clip(tree.units[position].id, 120), "text": original}
    text = f"{opening(task)}{_INSTRUCTIONS}Unit: {quote(unit)}{_QUESTION}"
    return Prompt(SYSTEM, text, max_tokens=len(original.encode()) // 2 + 128)


def _objection(reply: Rewrite, task: str, tree: Tree, position: int) -> str | None:
    if reply.strays(tree, position):
        return STRAY
    return objection(reply.text, _room(source(tree, position)), task, *(unit.text for unit in tree.units))


def can_rewrite(tree: Tree, position: int) -> bool:
    """Whether a subtree has text, lies in one file and is short enough for one reply."""
    last = tree.units[tree.subtree(position)[-1]]
    return last.file == tree.units[position].file and 0 < len(source(tree, position)) <= _LONGEST
