"""What sets one agent apart from another."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from skillgraph.formats.scope import Scope


class Client(NamedTuple):
    """`events` are the prompt's and then those that may empty the agent's memory. `size` measures a text as
    the client does, and must not pass `cap`. `forgot` finds a compaction or a rewind in a transcript.
    """

    name: str
    events: tuple[str, ...]
    second: int  # in the unit of a hook's timeout
    user_settings: Callable[[], Path]
    project_settings: str
    scope: Callable[[Path], Scope]
    forgot: bytes
    notes: tuple[str, ...]
    cap: int | None = None
    size: Callable[[str], int] = len
    wrap: Callable[[str], str] = str
