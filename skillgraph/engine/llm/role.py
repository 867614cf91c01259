"""What the roles share: the opening of their prompts, the caps of a context, and the note on a failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pydantic import AliasChoices, BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from skillgraph.engine.roles import Request
from skillgraph.errors import ModelError
from skillgraph.graph.units import Tree
from skillgraph.models.llm import DATA_RULE, Answer, LanguageModel, Meter, Prompt, clip, quote

T = TypeVar("T", bound=BaseModel)

SYSTEM = f"You choose and adapt reference text for an agent. Answer in JSON. {DATA_RULE}"

_TASK_CHARS = 1000


def opening(task: str) -> str:
    """Every prompt for a task starts with this, so that a server reads it once."""
    return f"Task: {quote(clip(task, _TASK_CHARS))}\n\n"


class AboutUnit(BaseModel):
    # Each call is about one unit, so the schema asks for no id. A reply may give one all the same.
    unit: SkipJsonSchema[str | None] = Field(None, validation_alias=AliasChoices("unit", "id", "unit_id"))

    def strays(self, tree: Tree, position: int) -> bool:
        """Whether the reply names a unit outside the subtree that it was asked about."""
        return self.unit is not None and tree.positions.get(self.unit) not in tree.subtree(position)


STRAY = "the reply names a unit outside the subtree"


@dataclass(frozen=True)
class ModelRole:
    """`caps` apply to each context, and to all its roles together."""

    model: LanguageModel
    caps: Meter

    def ask(self, request: Request, prompts: Sequence[Prompt], reply_type: type[T]) -> list[Answer[T] | None]:
        """An answer for each prompt, or None where a failure was noted."""
        answers: list[Answer[T] | None] = []
        for answer in self.model.ask_all(prompts, reply_type, replace(self.caps, spent=request.spent)):
            if isinstance(answer, ModelError):
                self.fall_back(request, str(answer))
            answers.append(answer if isinstance(answer, Answer) else None)
        return answers

    def fall_back(self, request: Request, cause: str) -> None:
        request.fallbacks.append(f"{self.model.role}: {self.model.name}: {cause}. Used the local default.")
