"""How likely a model found each word that it could have chosen."""

import math
import re
from collections.abc import Sequence

from skillgraph.models.llm.backend import Step

_LEAST = 1e-6


def chances(steps: Sequence[Step], field: str, words: Sequence[str]) -> dict[str, float]:
    """The probability of each word as the value of `field`, read where that value begins.

    A word that is not among the listed tokens gets the most that it could have: the probability left
    over. The result sums to 1, and is empty if the server sent no log-probabilities.
    """
    found = re.search(rf'"{re.escape(field)}"\s*:\s*"(?=.)', "".join(step.token for step in steps))
    if not found:
        return {}
    at = found.end()
    for step in steps:
        if at < len(step.token):
            break
        at -= len(step.token)
    lead = step.token[:at]  # a token may hold the opening quote too
    listed = {each.token: math.exp(min(each.logprob, 0.0)) for each in (*(step.top_logprobs or ()), step)}
    rests = {token[at:]: p for token, p in listed.items() if token.startswith(lead) and token[at:]}
    left_over = max(1 - sum(listed.values()), 0.0)
    mass = {
        word: sum(p for rest, p in rests.items() if f'{word}"'.startswith(rest[: len(word) + 1])) or left_over
        for word in words
    }
    total = sum(max(p, _LEAST) for p in mass.values())
    return {word: max(p, _LEAST) / total for word, p in mass.items()} if math.isfinite(total) else {}
