"""Caps on calls, tokens and time, and the count of what was spent."""

import math
from collections import Counter
from dataclasses import dataclass, field

from skillgraph.errors import ModelError


class CapError(ModelError):
    """A call was not made, because it would pass a cap."""


@dataclass(frozen=True)
class Meter:
    """The allowance of one piece of work, for one thread. `seconds` counts only the waits for a model.

    `spent` gains `calls` (and `ROLE_calls`), `tokens` (`prompt_tokens` and `completion_tokens`),
    `model_ms` and `cache_hits`. With `impatient`, a model that timed out is not asked again.
    """

    calls: float = math.inf
    tokens: float = math.inf
    seconds: float = math.inf
    impatient: bool = False
    spent: Counter[str] = field(default_factory=Counter)

    @property
    def seconds_left(self) -> float:
        return self.seconds - self.spent["model_ms"] / 1000

    def refusal(self, model: str, calls: int, tokens: int) -> ModelError | None:
        """Why that many more calls and tokens cannot be spent, if they cannot."""
        if self.spent["calls"] + calls > self.calls:
            return CapError(f"the cap of {self.calls:,.0f} calls was reached")
        if self.spent["tokens"] + tokens > self.tokens:
            return CapError(f"the cap of {self.tokens:,.0f} tokens was reached")
        if self.seconds_left <= 0:
            return CapError(f"the cap of {self.seconds:g} seconds was reached")
        if self.impatient and self.spent[f"timeouts:{model}"]:
            return ModelError("it timed out before, so it was not asked again")
        return None
