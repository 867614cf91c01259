"""The confidence gate: a model that is sure it can do the task unaided gets no skills."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from skillgraph.engine.llm.role import SYSTEM, ModelRole, opening
from skillgraph.engine.roles import Request
from skillgraph.models.llm import Prompt

_QUESTION = (
    "Would a specialised manual help you with this task? Answer yes if it might. Answer no only if you are "
    "confident that you can do it well from general knowledge, or if it is small talk.\n"
    'Reply {"needs_skills": "yes"} or {"needs_skills": "no"}.'
)


class Confidence(BaseModel):
    needs_skills: Literal["yes", "no"]


@dataclass(frozen=True)
class ModelGate(ModelRole):
    """The model overrules the local gate only at `odds` to 1, and only if it is the surer of the two."""

    odds: float

    def needs_skills(self, request: Request, chance: float, default: bool) -> bool:
        prompt = Prompt(SYSTEM, opening(request.task) + _QUESTION, max_tokens=32, choice="needs_skills")
        [answer] = self.ask(request, [prompt], Confidence)
        if answer is None:
            return default
        if not answer.chances:
            return answer.reply.needs_skills == "yes"
        against, local = (answer.chances["no"], chance) if default else (answer.chances["yes"], 1 - chance)
        return not default if against >= max(self.odds / (1 + self.odds), local) else default
