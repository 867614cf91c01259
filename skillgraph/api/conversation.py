"""Read a short follow-up, such as "and how do I undo that?", together with the prompts before it."""

import re
from collections.abc import Callable

from skillgraph.engine.result import Context, SkillChoice
from skillgraph.index.terms import terms

_SHORT_WORDS = 16
_SHORT_CHARS = 120
_FOLLOW_UPS = 2
_KEPT_CHARS = 4_000
_REFERS_BACK = re.compile(
    r"^\W*(and|but|also|now|then|ok|okay|so|what about|how about)\b"
    r"|\b(it|its|that|this|them|those|these|there|same|again|too|instead|one|ones)\b",
    re.IGNORECASE,
)


def admitted(context: Context) -> list[SkillChoice]:
    """The skills that the task needs, whether or not any of their text was new."""
    return [choice for choice in context.candidates if choice.tier != "mismatched"]


class Conversation:
    """The last prompt that stood alone, and the latest follow-ups to it. They are held in memory only."""

    def __init__(self, opening: str = "") -> None:
        self._prompts = [opening] if opening else []
        self._task = opening

    def context(self, prompt: str, build: Callable[[str], Context]) -> tuple[str, Context]:
        """The task that a prompt amounts to, and what `build` makes of it."""
        alone = build(prompt)
        short = len(prompt) <= _SHORT_CHARS and len(prompt.split()) <= _SHORT_WORDS
        found = admitted(alone)
        if not (short and self._prompts) or (found and not _REFERS_BACK.search(prompt)):
            return self._begin(prompt), alone
        task = "\n".join([prompt, *(earlier for earlier in reversed(self._prompts) if earlier != prompt)])
        together = build(task)
        wider = {choice.id for choice in admitted(together)}
        if found and found[0].id not in wider and (found[0].tier == "compatible" or not wider):
            return self._begin(prompt), alone  # a new subject, which the old one would drown
        if not set(terms(prompt)) & set(terms(together.text)) and task != self._task:
            # "Thanks" or "go on" asks for nothing new, and must not shake more parts loose.
            return self._task, build(self._task) if together.text else together
        self._prompts = [self._prompts[0], *[*self._prompts[1:], prompt][-_FOLLOW_UPS:]]
        self._task = task
        return task, together

    def _begin(self, prompt: str) -> str:
        half = _KEPT_CHARS // 2
        self._prompts = [prompt if len(prompt) <= _KEPT_CHARS else f"{prompt[:half]}\n{prompt[-half:]}"]
        self._task = prompt
        return prompt
