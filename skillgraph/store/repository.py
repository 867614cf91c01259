"""The versioned library: read its skills, and commit edits to it."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from skillgraph.errors import ConflictError, SettingsError, SkillGraphError
from skillgraph.graph.apply import Applied, apply, apply_rules, named_skills
from skillgraph.graph.edits import DropRule, Edit, Merge, SetPlanner, SetRule, TextEdit
from skillgraph.graph.locks import Lock
from skillgraph.graph.parse import parse
from skillgraph.graph.paths import nested
from skillgraph.graph.skill import Skill
from skillgraph.index.embeddings import UnitEmbedder
from skillgraph.index.snapshot import Snapshot
from skillgraph.models.encoders import Encoder
from skillgraph.settings import Settings
from skillgraph.store import revisions
from skillgraph.store.commits import (
    Change,
    Commit,
    Entry,
    Signature,
    StaleError,
    find_commit,
    op_of,
    write_version,
)
from skillgraph.store.connection import Head, Run, Store, Tx
from skillgraph.store.locks import read_locks
from skillgraph.store.registries import Planner, read_planners, read_rules
from skillgraph.store.snapshots import Snapshots
from skillgraph.store.units import Nodes


class Repository:
    def __init__(self, store: Store, settings: Settings, encoder: Encoder) -> None:
        self.store, self.settings, self.encoder = store, settings, encoder
        self.snapshots = Snapshots(store, settings, encoder)

    @cached_property
    def _embedder(self) -> UnitEmbedder:
        return UnitEmbedder(self.settings, self.encoder)

    def number(self, at: int | str | None = None) -> int:
        """The number of a version or tag; by default, of the head."""
        return revisions.resolve(self.store.read, self.store.head(), at)

    def snapshot(self) -> Snapshot:
        """Of the head, as it is now."""
        return self.snapshots.current(self.store.head())

    def skills(self, ids: Iterable[str], at: int | str | None = None) -> dict[str, Skill]:
        """Those of these skills that exist."""
        return {skill.id: skill for skill in revisions.skills(self.store.read, ids, self.number(at))}

    def locks(self) -> list[Lock]:
        return read_locks(self.store.read)

    def preview(self, edits: Sequence[Edit], at: int | str | None = None) -> Applied:
        """What these edits would do to the skills. Nothing is written."""
        return _apply(self.store.read, edits, self.number(at))

    def commit(
        self,
        edits: Sequence[Edit],
        message: str,
        author: str | None = None,
        *,
        expect_head: int | None = None,
        expect: Mapping[str, str | None] | None = None,
        token: str | None = None,
        also: Callable[[Tx, int], object] | None = None,
    ) -> Commit:
        """Commit the edits as one version. They are applied under the lock, to the text that is there then.

        Raises StaleError unless the head is `expect_head` and the skills have the digests in `expect`.
        A second commit with the same `token` returns the first. `also` writes in the same transaction.
        """

        def build(tx: Tx, head: Head, before: Snapshot) -> Change:
            if expect_head is not None and head.number != expect_head:
                raise StaleError(
                    f"The head is now version {head.number}, not {expect_head}. Check the edit again."
                )
            if moved := [id for id, digest in (expect or {}).items() if before.digests.get(id) != digest]:
                raise StaleError(
                    f"{moved[0]} was changed meanwhile, so nothing was written. Check the edit again."
                )
            change = _change(tx.run, edits, head.number)
            if added := [id for id, skill in change.skills.items() if skill and id not in before]:
                alive = {id for id in (*before.rows, *added) if change.skills.get(id, True)}
                for id, other in nested(added, alive).items():
                    raise ConflictError(
                        f"{id} and {other} would lie one inside the other's folder. Choose another id."
                    )
            return change

        return self.commit_change(build, Signature(token or uuid.uuid4().hex, author, message), also)

    def commit_change(
        self,
        build: Callable[[Tx, Head, Snapshot], Change],
        signature: Signature,
        also: Callable[[Tx, int], object] | None = None,
    ) -> Commit:
        """Commit what `build` makes of the head and its snapshot, while the lock is held."""
        head = self.store.head()
        self.check_encoder(head)
        ready = self.snapshots.current(head)

        def work(tx: Tx, head: Head) -> tuple[Commit, Snapshot | None]:
            if done := find_commit(tx.run, signature.token):
                return done, None
            before = self.snapshots.advance(tx.run, ready, head, head.number)
            change = build(tx, head, before)
            if not change:
                return Commit(head.number, False), None
            trees = [parse(skill) for skill in change.skills.values() if skill]
            after = before.updated(
                trees, [id for id, skill in change.skills.items() if not skill], self.encoder
            )
            nodes = {tree.id: self.nodes(after, tree.id) for tree in trees}
            self.claim_encoder(tx, head)
            commit = write_version(tx.run, head, change, signature, nodes, before, after)
            if also:
                also(tx, commit.number)
            return commit, after.marked(
                version=commit.number, notes={**after.notes, "token": signature.token}
            )

        commit, after = self.store.locked(work)
        if commit.changed:
            self.publish(after)
        return commit

    def publish(self, snapshot: Snapshot | None) -> None:
        """After a commit, spare readers the work of catching up. The version stands even if this fails."""
        if head := self.store.settle():
            with suppress(SkillGraphError, OSError):
                self.snapshots.current(head, snapshot)

    def nodes(self, snapshot: Snapshot, id: str) -> Nodes:
        tree = snapshot.tree(id)
        return Nodes.of(tree, self._embedder.vectors(tree, snapshot.vector(id)))

    def check_encoder(self, head: Head) -> None:
        if head.encoder not in (None, self.encoder.name):
            raise SettingsError(
                f"This graph holds vectors of the encoder {head.encoder}, not of {self.encoder.name}. "
                "Set SKILLGRAPH_ENCODER to the first, or import the skills into another database."
            )

    def claim_encoder(self, tx: Tx, head: Head) -> None:
        """The first commit decides which encoder the graph's vectors are of."""
        self.check_encoder(head)
        if head.encoder is None:
            tx.run("store/set_head", changes={"encoder": self.encoder.name})


def _apply(run: Run, edits: Sequence[Edit], at: int) -> Applied:
    library = {skill.id: skill for skill in revisions.skills(run, named_skills(edits), at)}
    return apply(library, edits, read_locks(run) if library else ())


def _change(run: Run, edits: Sequence[Edit], at: int) -> Change:
    """What the edits change. One that changes nothing is not recorded."""
    applied = _apply(run, edits, at)
    change, touched = Change(skills=applied.skills, merged=applied.merged), iter(applied.touched)
    old_rules = read_rules(run, at) if any(isinstance(edit, SetRule | DropRule) for edit in edits) else {}
    new_rules = {rule.id: rule for rule in apply_rules(old_rules.values(), edits)}
    change.rules = {
        id: new_rules.get(id) for id in old_rules | new_rules if old_rules.get(id) != new_rules.get(id)
    }
    asked = {
        edit.domain: None if edit.model is None else Planner(edit.model, edit.threshold)
        for edit in edits
        if isinstance(edit, SetPlanner)
    }
    planners = read_planners(run, at) if asked else {}
    change.planners = {
        domain: planner for domain, planner in asked.items() if planners.get(domain) != planner
    }
    for edit in edits:
        if isinstance(edit, TextEdit):
            names = [id for id in next(touched) if id in change.skills]
            entry = Entry(
                edit.kind, "skill", edit.unit, names, into=edit.into if isinstance(edit, Merge) else None
            )
        elif isinstance(edit, SetPlanner):
            names = [edit.domain] if edit.domain in change.planners else []
            entry = Entry(op_of(planners.get(edit.domain), asked[edit.domain]), "planner", edit.domain, names)
        else:
            id, replaces = (edit.rule.id, edit.replaces) if isinstance(edit, SetRule) else (edit.id, ())
            rule = new_rules.get(id) or old_rules.get(id)
            op = "merge" if replaces else op_of(old_rules.get(id), new_rules.get(id))
            entry = Entry(
                op, "rule", rule.unit if rule else "", [id] if {id, *replaces} & change.rules.keys() else []
            )
        if entry.names:
            change.entries.append(entry._replace(reason=edit.reason, motivated_by=edit.motivated_by))
    return change
