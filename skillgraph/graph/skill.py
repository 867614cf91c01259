"""A skill as its author wrote it: a folder of files. Everything else is derived from this."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

MAIN = "SKILL.md"


def digest(data: str | bytes) -> str:
    """SHA-256, in hexadecimal."""
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def main_file(names: list[str]) -> str | None:
    """Which of a folder's file names is its SKILL.md, in any letter case."""
    return min((name for name in names if name.lower() == MAIN.lower()), default=None)


@dataclass(frozen=True)
class File:
    data: bytes
    executable: bool = False

    @cached_property
    def digest(self) -> str:
        return digest(self.data)


@dataclass(frozen=True)
class Skill:
    """`files` maps each path inside the folder, with forward slashes, to its content."""

    id: str
    files: Mapping[str, File]

    @classmethod
    def of(cls, id: str, text: str) -> "Skill":
        """A skill that is one SKILL.md."""
        return cls(id, {MAIN: File(text.encode())})

    @cached_property
    def main(self) -> str:
        return main_file(list(self.files)) or MAIN

    @cached_property
    def digest(self) -> str:
        """Covers every path, byte and executable bit, but not the id."""
        listing = (f"{path}\0{file.executable:d}{file.digest}" for path, file in sorted(self.files.items()))
        return digest("".join(listing))


class Problem(NamedTuple):
    """Something that was not read, or not read as its author may have meant."""

    path: str
    message: str
