"""Files of targets: JSON Lines, with one task and the skills selected for it on each line."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from skillgraph.engine.llm.renderer import Card
from skillgraph.errors import InputError

Text = Annotated[str, StringConstraints(pattern=r"\S")]


class SkillTargets(BaseModel, frozen=True):
    """D0, D1 and D2 for one skill."""

    name: Text
    original: Text
    cleaned: Text
    set_aware: Text


class TaskTargets(BaseModel, frozen=True):
    """`trace` tells of a run on the task, and `teacher` says which model wrote the targets."""

    format: Literal[1] = 1
    teacher: str = ""
    task: Text
    trace: Text
    skills: list[SkillTargets] = Field(min_length=2)

    @property
    def cards(self) -> tuple[Card, ...]:
        return tuple(Card(skill.name, skill.original) for skill in self.skills)


def read_targets(path: Path) -> list[TaskTargets]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a file of targets.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from error
    return [_line(line, f"{path}, line {number}") for number, line in enumerate(lines, 1) if line.strip()]


def _line(line: str, place: str) -> TaskTargets:
    try:
        return TaskTargets.model_validate_json(line)
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(
            f"{place} holds no targets ({cause}). docs/language-models.md has the format."
        ) from None


def append_targets(path: Path, targets: TaskTargets) -> None:
    unfinished = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" * unfinished + targets.model_dump_json() + "\n")


def forget_targets(folder: Path, tasks: Collection[str]) -> None:
    """Remove these tasks, with their traces, from the targets that teachers wrote into `folder`."""
    for path in folder.glob("targets-*.jsonl"):
        kept = [
            each for each in read_targets(path) if each.task.strip() not in {task.strip() for task in tasks}
        ]
        draft = path.with_suffix(".draft")
        draft.write_text("".join(each.model_dump_json() + "\n" for each in kept), encoding="utf-8")
        draft.replace(path)
