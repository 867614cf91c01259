"""Keep a snapshot in step with skill folders on disk."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from skillgraph.errors import SkillGraphError
from skillgraph.formats import folders
from skillgraph.formats.survey import Survey
from skillgraph.graph.registry import Registry
from skillgraph.graph.skill import Problem
from skillgraph.graph.units import Tree
from skillgraph.index.cache import SnapshotCache
from skillgraph.index.snapshot import Snapshot
from skillgraph.models.encoders import Encoder
from skillgraph.progress import track
from skillgraph.settings import Settings


class FolderSource:
    """The snapshot's notes hold the survey that it was built from, and what was wrong with each skill."""

    def __init__(self, settings: Settings, encoder: Encoder, roots: Sequence[str | Path]) -> None:
        self.roots = [os.path.abspath(os.path.expanduser(root)) for root in roots]
        self.notices: list[str] = []
        self.problems: list[Problem] = []
        self._encoder = encoder
        self._cache = SnapshotCache(settings, encoder, "\0".join(map(os.path.realpath, self.roots)))
        self._snapshot: Snapshot | None = None
        self._survey: Survey | None = None

    def __len__(self) -> int:
        return len(self._snapshot or ())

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

    def _look(self, known: Survey | None) -> Survey:
        reader = ascii(self.roots)
        patched = known.patched() if known and known.reader == reader else None
        return patched or Survey.of(folders.scan(self.roots), reader)

    def current(self) -> Snapshot:
        snapshot = self._cache.latest() if self._snapshot is None else self._snapshot
        known = self._survey or _survey(snapshot)
        survey = self._look(known)
        if snapshot is None or known is None or survey.differences(known):
            snapshot = self._save(survey)
        elif survey != known:
            with suppress(SkillGraphError):  # only the next process's time depends on it
                self._save(survey)
        if snapshot is not self._snapshot or survey is not self._survey:
            kept = (Problem(*problem) for each in snapshot.notes["problems"].values() for problem in each)
            self.problems = sorted([*survey.problems, *kept])
        self._snapshot, self._survey = snapshot, survey
        return snapshot

    def unchanged(self, ids: Iterable[str]) -> bool:
        """Whether these skills are surely still on disk as they were last seen."""
        return self._survey is not None and self._survey.is_intact(ids)

    def _save(self, survey: Survey) -> Snapshot:
        with self._cache.lock():
            old = self._cache.latest()  # another process may have done the work meanwhile
            known = _survey(old)
            if old is not None and known == survey:
                return old
            return self._cache.save(self._refreshed(old, survey, survey.differences(known)))

    def _refreshed(self, old: Snapshot | None, survey: Survey, stale: set[str]) -> Snapshot:
        before = {} if old is None else old.notes["problems"]
        problems = {id: each for id, each in before.items() if id not in stale}
        gone = set(stale)

        def trees() -> Iterator[Tree]:
            for id in track(sorted(stale & survey.skills.keys()), "Reading skills", len(stale)):
                entry = folders.rescan(id, survey.folder(id)).entries.get(id)
                loaded = folders.load(entry) if entry else folders.Loaded(None, None, [])
                if loaded.problems:
                    problems[id] = loaded.problems
                if loaded.tree:
                    gone.remove(id)
                    yield loaded.tree

        if old is None:
            new = Snapshot.build(trees(), self._encoder)
        else:
            new = old.updated(trees(), gone, self._encoder)
        return new.marked(
            key=str(time.time_ns()),
            notes={"survey": survey, "problems": problems},
            registry=Registry(folders={id: survey.folder(id) for id in new.rows}),
        )


def _survey(snapshot: Snapshot | None) -> Survey | None:
    return None if snapshot is None else Survey.from_json(snapshot.notes["survey"])
