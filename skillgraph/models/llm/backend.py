"""What the client needs of whatever runs a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import BaseModel

from skillgraph.errors import ModelError
from skillgraph.models.llm.prompts import Prompt

ALTERNATIVES = 10  # tokens whose log-probabilities are asked for at each step


class Alternative(BaseModel):
    token: str
    logprob: float


class Step(Alternative):
    """A written token, and the likeliest ones at its place."""

    top_logprobs: list[Alternative] | None = None


@dataclass(frozen=True)
class Completion:
    text: str
    cut_off: bool
    prompt_tokens: int
    completion_tokens: int
    steps: list[Step] = field(default_factory=list)


class TransientError(ModelError):
    """A failure that may pass within `wait` seconds."""

    def __init__(self, message: str, wait: float = 0.25) -> None:
        super().__init__(message)
        self.wait = wait


class SilenceError(ModelError):
    """No answer came in time."""


class ReplyError(ModelError):
    """The model answered, with something that cannot be used."""


class Backend(Protocol):
    """`address` says where the model runs, and holds no secret."""

    address: str

    def start(self) -> None:
        """Get ready for calls, which does not count against their time. Raises ModelError."""

    def send(
        self, model: str, prompts: Sequence[Prompt], schema: dict[str, Any], timeout: float
    ) -> list[Completion | ModelError]:
        """Run the prompts at once, and give a result for each, in order."""


def is_overlong(complaint: str) -> bool:
    """The last is what vLLM says when the room asked for a reply is by itself more than the context."""
    return any(
        sign in complaint for sign in ("maximum context length", "maximum model length", "max_model_len")
    )


def overlong() -> ModelError:
    return ModelError("the prompt is longer than the model's context; serve it with a larger --max-model-len")
