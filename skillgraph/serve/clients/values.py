"""Read a client's settings, in which any value may have any type."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from skillgraph.serve import jsonc
from skillgraph.serve.log import log


def read_settings(path: Path, parse: Callable[[str], Any] = jsonc.loads) -> dict[str, Any]:
    """One of a client's files. A file that the client cannot read either has no say."""
    try:
        return table(parse(path.read_text("utf-8-sig")))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        log(f"{path} cannot be read, so what it turns on or off is not known: {error}. Mend it.")
        return {}


def table(value: Any, *keys: str) -> dict[str, Any]:
    """The object below some keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def strings(value: Any) -> list[str]:
    return [item for item in items(value) if isinstance(item, str)]
