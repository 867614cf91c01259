"""Keep a snapshot in step with the graph, reading only what changed since it was made."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from skillgraph.graph.parse import parse
from skillgraph.graph.registry import Registry
from skillgraph.graph.units import Link
from skillgraph.index.cache import SnapshotCache
from skillgraph.index.snapshot import Snapshot
from skillgraph.models.encoders import Encoder, Vectors
from skillgraph.progress import track
from skillgraph.settings import Settings
from skillgraph.store import revisions
from skillgraph.store.connection import Head, Run, Store
from skillgraph.store.evidence import read_deltas
from skillgraph.store.locks import required_units
from skillgraph.store.origins import origins_since, read_origins
from skillgraph.store.registries import read_planners, read_rules


class Snapshots:
    """The snapshots of one graph, `at` a version or tag or at its head.

    A snapshot's notes say which `graph` and `token` its skills are of, and as of which `stamp` and
    version its `folders` were read.
    """

    def __init__(
        self, store: Store, settings: Settings, encoder: Encoder, at: int | str | None = None
    ) -> None:
        self._store, self._settings, self._encoder, self._at = store, settings, encoder, at
        self._snapshot: Snapshot | None = None

    def _cache_of(self, at: int | str | None) -> SnapshotCache:
        driver = self._store.driver
        return SnapshotCache(
            self._settings, self._encoder, f"{driver.name}\0{driver.database}\0{at!s}\0{at is None}"
        )

    @cached_property
    def _cache(self) -> SnapshotCache:
        return self._cache_of(self._at)

    def last(self) -> Snapshot | None:
        """The last snapshot that this or any process made, however old."""
        known = [snapshot for snapshot in (self._snapshot, self._cache.latest()) if snapshot is not None]
        if len(known) == 2 and known[0].notes["graph"] == known[1].notes["graph"]:
            return max(known, key=lambda snapshot: int(snapshot.notes["stamp"]))
        return known[0] if known else None

    def current(self, head: Head, ahead: Snapshot | None = None) -> Snapshot:
        """The snapshot as of `head`. `ahead` is one that a writer has made on its way, to go on from."""
        run = self._store.read
        number = revisions.resolve(run, head, self._at)
        if number > head.number:  # a tag that was moved after the head was read
            head = self._store.head()
        key = f"{head.graph}:{head.token}:{head.evidence}:{number}"
        if self._snapshot is not None and self._snapshot.key == key:
            return self._snapshot
        snapshot = self._cache.latest() if ahead is None else None
        if snapshot is None or snapshot.key != key:
            with self._cache.lock():
                snapshot = (
                    self._cache.latest() if ahead is None else None
                )  # another process may have been first
                if snapshot is None or snapshot.key != key:
                    base = self.last() if ahead is None else ahead
                    base = self._cache_of(None).latest() if base is None else base
                    snapshot = self.advance(run, base, head, number)
                    snapshot = self._cache.save(self._registered(run, snapshot, head, number).marked(key=key))
        self._snapshot = snapshot
        return snapshot

    def advance(self, run: Run, old: Snapshot | None, head: Head, number: int) -> Snapshot:
        """The skills of version `number`, made from any snapshot. Its registry is left as it was."""
        old = Snapshot.build([], self._encoder) if old is None else old
        token = self._token(run, head, number)
        same_graph = old.notes.get("graph") == head.graph
        if same_graph and old.notes["token"] == token:
            return old
        since = old.version or 0
        if same_graph and since < number and old.notes["token"] == self._token(run, head, since):
            wanted, notes = revisions.changed(run, since, number), dict(old.notes)
        else:
            wanted, notes = (
                dict.fromkeys(old.rows) | revisions.digests(run, number),
                {"stamp": -1, "folders": 0},
            )
        new = self.with_skills(run, old, wanted, head, number)
        return new.marked(version=number, notes=notes | {"graph": head.graph, "token": token})

    def with_skills(
        self, run: Run, snapshot: Snapshot, wanted: Mapping[str, str | None], head: Head, number: int
    ) -> Snapshot:
        """`snapshot`, with these skills as they are in version `number`, where they have these digests."""
        stale = {id: digest for id, digest in wanted.items() if digest and snapshot.digests.get(id) != digest}
        known: dict[str, Vectors] = {}
        for some in (
            revisions.chunks(list(stale.items()), 1_000) if head.encoder == self._encoder.name else ()
        ):
            rows = run("store/policy_vectors", skills=some)
            known |= {row["id"]: np.array(row["embedding"], np.float32) for row in rows}
        trees = map(parse, track(revisions.skills(run, stale, number), "Reading the graph", len(stale)))
        return snapshot.updated(
            trees, [id for id, digest in wanted.items() if not digest], self._encoder, known
        )

    @staticmethod
    def _token(run: Run, head: Head, number: int) -> str:
        if number == head.number:
            return head.token
        return next((str(row["token"]) for row in run("store/version_token", number=number)), "")

    def _registered(self, run: Run, snapshot: Snapshot, head: Head, number: int) -> Snapshot:
        past = number < head.number
        planners = read_planners(run, number, snapshot.registry.planners.values())
        co_used = (
            Link(row["source"], row["target"], "CO_USED", row["weight"]) for row in run("store/co_used")
        )
        registry = Registry(
            deltas=read_deltas(run, snapshot, past),
            # A planner reads the vectors of the encoder that it was trained on.
            planners={
                name: each.model for name, each in planners.items() if head.encoder == self._encoder.name
            },
            rules=tuple(read_rules(run, number).values()),
            required=required_units(run, past),
            co_used=tuple(
                link for link in co_used if snapshot.owner(link.source) and snapshot.owner(link.target)
            ),
            folders=self._folders(run, snapshot, number),
        )
        return snapshot.marked(
            registry=registry, notes={**snapshot.notes, "stamp": head.stamp, "folders": number}
        )

    @staticmethod
    def _folders(run: Run, snapshot: Snapshot, number: int) -> dict[str, str]:
        """The folders of the skills that the graph has not changed since they were imported or synced."""
        stamp = snapshot.notes["stamp"]
        folders = dict(snapshot.registry.folders) if stamp >= 0 else {}
        origins = origins_since(run, stamp)
        if stamp >= 0 and snapshot.notes["folders"] != number:
            origins |= read_origins(run, revisions.changed(run, snapshot.notes["folders"], number))
        for id, origin in origins.items():
            if id in snapshot and origin.base.digest == snapshot.digests[id]:
                folders[id] = origin.folder
            else:
                folders.pop(id, None)
        return folders
