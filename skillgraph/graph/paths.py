"""Skill ids and file paths become paths on export, so only those that stay inside a folder are allowed."""

from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from skillgraph.errors import InputError
from skillgraph.graph import limits

NEVER_READ = {".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", "__MACOSX"}
# A file written where no import reads would not come back. One in .git could be run.
_RESERVED = {"", ".", "..", *map(str.lower, NEVER_READ)}
_NAME_BYTES = 255


def check_path(path: str, what: str) -> None:
    names = path.split("/")
    if (
        len(names) >= limits.FOLDER_DEPTH
        or not path.isprintable()
        or "\\" in path
        or any(name.lower() in _RESERVED or len(name.encode()) > _NAME_BYTES for name in names)
    ):
        raise InputError(f"{path!r} cannot be {what}. Use folder names joined by /, such as science/rdkit.")


def above(path: str) -> list[str]:
    """The folders that a path lies in."""
    return [str(folder) for folder in PurePosixPath(path).parents[:-1]]


def nested(new: Iterable[str], paths: Collection[str]) -> dict[str, str]:
    """For each of `new` that lies inside one of `paths`, or has one inside it, that other path."""
    wanted = set(new)
    found = {path: folder for path in wanted for folder in above(path) if folder in paths}
    for path in paths if wanted else ():
        folder = path
        while folder := folder.rpartition("/")[0]:
            if folder in wanted:
                found[folder] = path
    return found
