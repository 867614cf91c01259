"""Keep a snapshot in step with skill folders on disk."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from skillgraph.formats import folders
from skillgraph.graph.registry import Registry
from skillgraph.graph.skill import Problem, digest
from skillgraph.graph.units import Tree
from skillgraph.index.cache import SnapshotCache
from skillgraph.index.snapshot import Snapshot
from skillgraph.models.encoders import Encoder
from skillgraph.progress import track
from skillgraph.settings import Settings


class FolderSource:
    """The snapshot's notes hold each skill's stamp when it was read, and what was wrong with it then."""

    def __init__(self, settings: Settings, encoder: Encoder, roots: Sequence[str | Path]) -> None:
        self.roots = [os.path.abspath(os.path.expanduser(root)) for root in roots]
        self.notices: list[str] = []
        self.problems: list[Problem] = []
        self._encoder = encoder
        self._cache = SnapshotCache(settings, encoder, "\0".join(map(os.path.realpath, self.roots)))
        self._snapshot: Snapshot | None = None
        self._found = folders.Scan()

    def __len__(self) -> int:
        return len(self._found.entries)

    @staticmethod
    def read(roots: Sequence[str | Path]) -> tuple[Iterator[Tree], list[Problem]]:
        """Every skill, straight from disk. The problems are complete once the trees have been read."""
        found = folders.scan(roots)

        def trees() -> Iterator[Tree]:
            for id in track(sorted(found.entries), "Reading skills", len(found.entries)):
                loaded = folders.load(found.entries[id])
                found.problems += loaded.problems
                if loaded.tree:
                    yield loaded.tree

        return trees(), found.problems

    def last(self) -> Snapshot | None:
        """The cached snapshot, not checked against the folders."""
        return self._cache.latest()

    def _scan(self) -> folders.Scan:
        return folders.scan(self.roots)

    def current(self) -> Snapshot:
        if self._snapshot is not None and self._found.unchanged():
            return self._snapshot
        found = self._scan()
        stamps = {id: _short(entry.stamp) for id, entry in found.entries.items()}
        snapshot = self._snapshot or self._cache.latest()
        if snapshot is None or snapshot.notes["stamps"] != stamps:
            with self._cache.lock():
                snapshot = self._cache.latest()  # another process may have done the work meanwhile
                if snapshot is None or snapshot.notes["stamps"] != stamps:
                    snapshot = self._cache.save(self._refreshed(snapshot, found, stamps))
        kept = snapshot.notes["problems"].values()
        self.problems = sorted([*found.problems, *(Problem(*problem) for each in kept for problem in each)])
        self._snapshot, self._found = snapshot, found
        return snapshot

    def unchanged(self, ids: Iterable[str]) -> bool:
        """Whether these skills are still on disk as the last scan saw them."""
        return self._found.unchanged(ids)

    def _refreshed(self, old: Snapshot | None, found: folders.Scan, stamps: dict[str, str]) -> Snapshot:
        before = old.notes["stamps"] if old else {}
        stale = [id for id in sorted(stamps) if before.get(id) != stamps[id]]
        problems = {
            id: each
            for id, each in (old.notes["problems"] if old else {}).items()
            if before[id] == stamps.get(id)
        }
        gone = [id for id in before if id not in stamps]

        def trees() -> Iterator[Tree]:
            for id in track(stale, "Reading skills", len(stale)):
                loaded = folders.load(found.entries[id])
                if loaded.problems:
                    problems[id] = loaded.problems
                if loaded.tree:
                    yield loaded.tree
                else:
                    gone.append(id)

        new = (
            old.updated(list(trees()), gone, self._encoder) if old else Snapshot.build(trees(), self._encoder)
        )
        return new.marked(
            key=str(time.time_ns()),
            notes={"stamps": stamps, "problems": problems},
            registry=Registry(folders={id: found.entries[id].folder for id in new.rows}),
        )


def _short(stamp: str) -> str:
    return digest(os.fsencode(stamp))[:16]
