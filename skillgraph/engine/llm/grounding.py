"""Checks on text that a model wrote, before an agent reads it as part of a skill."""

import re

# Addresses and method calls: what an agent would use as it stands, and what a weak model makes up.
_CHECKED = re.compile(r"https?://[^\s\"'`<>)\]]*[\w/]|(?<=\w\.)[A-Za-z_]\w*(?=\()")


def objection(written: str, most: int, *sources: str) -> str | None:
    """Why the text cannot be used, if it is empty, is over `most` characters or has things of its own."""
    if not any(map(str.isalnum, written)):
        return "the reply was empty"
    if len(written) > most:
        return "the reply is much longer than the original"
    if any(not any(found in source for source in sources) for found in _CHECKED.findall(written)):
        return "the reply has an address or a call that is in neither the skill nor the task"
    return None
