"""Read the line of versions, compare two of them, go back to one, and name one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from skillgraph.errors import InputError, NotFoundError
from skillgraph.graph.changes import unified_diff
from skillgraph.graph.parse import parse
from skillgraph.graph.skill import Skill
from skillgraph.graph.units import Tree, owners
from skillgraph.store import revisions
from skillgraph.store.batches import Batches, Step, replanning
from skillgraph.store.commits import Change, Commit, Entry, Op, op_of
from skillgraph.store.connection import Run, Store
from skillgraph.store.registries import read_planners, read_rules
from skillgraph.store.repository import Repository

_TAG = re.compile(r"(?!\d+\Z|head\Z)\w[\w./+-]{0,99}", re.IGNORECASE)


@dataclass(frozen=True)
class EditRecord:
    """`subject` is `skill`, `rule` or `planner`; a planner's `unit` is its domain."""

    op: Op
    subject: str
    unit: str
    reason: str
    into: str | None = None


@dataclass(frozen=True)
class Version:
    number: int
    time: datetime
    author: str
    message: str
    parent: int | None
    tags: list[str]
    edits: list[EditRecord]


@dataclass(frozen=True)
class Ancestor:
    """A revision. `parents` are the ones that it derives from, as `skill@version`."""

    skill: str
    version: int
    retired: bool
    parents: list[str]
    time: datetime
    author: str
    message: str
    edits: list[EditRecord]
    gap_reports: list[str]


@dataclass(frozen=True)
class Difference:
    """`id` names a skill, a rule or a planner's domain. Only a skill's `patch` is a unified diff."""

    subject: str
    id: str
    op: Op
    patch: str


def log(run: Run, at: int, skill: str | None, limit: int | None) -> list[Version]:
    return [
        Version(**_typed(row)) for row in run("store/log", at=at, skill=skill, limit=min(limit or at, at))
    ]


def lineage(run: Run, skill: str, at: int) -> list[Ancestor]:
    return [Ancestor(**_typed(row)) for row in run("store/ancestry", skill=skill, at=at)]


def _typed(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"time": row["time"].to_native(), "edits": [EditRecord(**edit) for edit in row["edits"]]}


def skill_of(run: Run, id: str, at: int) -> str:
    """The skill that `id` or its unit belongs to, even if it is retired."""
    known = revisions.revisions(run, owners(id), at)
    for owner in owners(id):
        if owner in known:
            return owner
    raise NotFoundError(
        f"The graph has had no skill {id} up to version {at}. `skillgraph list` shows the ids."
    )


def diff(run: Run, old: int, new: int, skill: str | None) -> Iterator[Difference]:
    for some in revisions.chunks([skill] if skill else sorted(revisions.changed(run, *sorted((old, new))))):
        before, after = ({each.id: each for each in revisions.skills(run, some, at)} for at in (old, new))
        for id in some:
            if before.get(id) != after.get(id):
                pair = before.get(id), after.get(id)
                yield Difference("skill", id, op_of(*pair), unified_diff(*pair))
    if skill is None:
        change = _registry_change(run, old, new)
        for entry in change.entries:
            (name,) = entry.names
            rule = change.rules.get(name) if entry.subject == "rule" else None
            detail = (
                f": {rule.action} {rule.unit}{' when ' if rule.when else ''}{' '.join(rule.when)}"
                if rule
                else ""
            )
            yield Difference(entry.subject, name, entry.op, f"{entry.op} {entry.subject} {name}{detail}\n")


def _registry_change(run: Run, old: int, new: int) -> Change:
    """What turns the rules and planners of one version into those of another."""
    change = Change()
    rules, wanted = read_rules(run, old), read_rules(run, new)
    for id, rule in sorted((rules | wanted).items()):
        if rules.get(id) != wanted.get(id):
            change.rules[id] = wanted.get(id)
            change.entries.append(Entry(op_of(rules.get(id), wanted.get(id)), "rule", rule.unit, [id]))
    planners = read_planners(run, old)
    trained = read_planners(run, new, (planner.model for planner in planners.values()))
    for domain in sorted(planners | trained):
        if planners.get(domain) != trained.get(domain):
            change.planners[domain] = trained.get(domain)
            change.entries.append(
                Entry(op_of(planners.get(domain), trained.get(domain)), "planner", domain, [domain])
            )
    return change


def revert(repository: Repository, to: int, skill: str | None, message: str, author: str | None) -> Commit:
    """Commit the skills, rules and planners of version `to` anew, or only one `skill`."""
    run = repository.store.read
    commits: list[Commit] = []

    def load(id: str) -> Skill:
        return next(revisions.skills(run, [id], to))

    def attempt() -> int:
        head = repository.store.head()
        repository.check_encoder(head)
        before = repository.snapshots.current(head)
        then = revisions.digests(run, to)
        ids = [skill] if skill else sorted(revisions.changed(run, to, head.number))
        ids = [id for id in ids if then.get(id) != before.digests.get(id)]
        steps: list[Step] = []

        def trees() -> Iterator[Tree]:
            for each in revisions.skills(run, ids, to):
                tree, size = parse(each), sum(len(file.data) for file in each.files.values())
                op = op_of(each.id in before, each)
                steps.append(Step(each.id, op, len(tree.units), size, partial(load, each.id)))
                yield tree

        gone = [id for id in ids if id not in then]
        after = before.updated(trees(), gone, repository.encoder)
        steps += [Step(id, "delete") for id in gone]
        last = Change() if skill else _registry_change(run, head.number, to)
        if steps or last:
            for commit in Batches(repository, head, before, after, steps, last).commit(message, author):
                commits.append(commit)  # one at a time, since a later batch may fail
        return commits[-1].number if commits else head.number

    number = replanning(attempt)
    skills = sorted({id for commit in commits for id in commit.skills})
    return Commit(number, bool(commits), skills, [notice for commit in commits for notice in commit.notices])


def tags(run: Run) -> dict[str, int]:
    return {row["name"]: row["number"] for row in run("store/tags")}


def set_tag(store: Store, name: str, number: int | None) -> None:
    """Point a tag at a version, or with None remove it."""
    if not _TAG.fullmatch(name):
        raise InputError(
            f"{name!r} cannot be a tag. Use letters, digits and . / + -, but not a bare number or head."
        )
    if number == 0:
        raise InputError("Version 0 is the empty graph, and cannot be tagged. Import some skills first.")
    if number is None and name not in tags(store.read):
        raise NotFoundError(f"There is no tag {name}. `skillgraph tag` lists them.")
    query = "store/delete_tag" if number is None else "store/set_tag"
    store.locked(lambda tx, _: tx.run(query, name=name, number=number))
