"""The pieces that the clients' rules for finding skills share."""

import glob
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from skillgraph.formats.scope import Root


def literal(name: str) -> str:
    """The pattern that matches one name."""
    return glob.escape(name.strip().lower())


def up_to(cwd: Path, is_root: Callable[[Path], bool]) -> list[Path]:
    """`cwd` and its parents up to the nearest root, or nothing if there is none."""
    folders = [cwd, *cwd.parents]
    return next((folders[: i + 1] for i, folder in enumerate(folders) if is_root(folder)), [])


def existing(roots: Iterable[Root | Path]) -> tuple[Root, ...]:
    """Each folder that exists, once."""
    found: dict[str, Root] = {}
    for given in roots:
        root = given if isinstance(given, Root) else Root(str(given))
        if os.path.isdir(root.path):
            found.setdefault(os.path.realpath(root.path), root)
    return tuple(found.values())


def cached_plugin(cache: Path, id: str) -> Path | None:
    """The folder of plugin `name@marketplace`: a local build, or else the highest version."""
    name, _, marketplace = id.partition("@")
    if re.search(r"[/\\]|\.\.", id) or not os.path.isdir(cache / marketplace / name):
        return None
    return max(
        (path for path in (cache / marketplace / name).iterdir() if path.is_dir()),
        key=lambda path: (path.name == "local", [int(n) for n in re.findall(r"\d+", path.name)], path.name),
        default=None,
    )
