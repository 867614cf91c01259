"""Checks on text that a model wrote, before an agent reads it as part of a skill."""

import re

from skillgraph.errors import ModelError

# Addresses and method calls: what an agent would use as it stands, and what a weak model makes up.
_CHECKED = re.compile(r"""https?://[^\s"'`<>)\]]*[\w/]|(?<=\w\.)[A-Za-z_]\w*(?=\()""")


def grounded(written: str, most: int, *sources: str) -> str:
    """The text, unless it is empty, is over `most` characters or has things that no source has."""
    if not any(map(str.isalnum, written)):
        raise ModelError("the reply was empty")
    if len(written) > most:
        raise ModelError("the reply is much longer than the original")
    if any(not any(found in source for source in sources) for found in _CHECKED.findall(written)):
        raise ModelError("the reply has an address or a call that is in neither the skill nor the task")
    return written
