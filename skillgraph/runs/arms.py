"""The ways of choosing a context that `eval --env` compares. Each runs exactly as it is named."""

import random
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

from skillgraph.engine import layout
from skillgraph.engine.engine import Engine
from skillgraph.engine.options import ABLATIONS, Options
from skillgraph.engine.planner import Planner
from skillgraph.errors import InputError
from skillgraph.formats.tasks import Task
from skillgraph.index.snapshot import Snapshot
from skillgraph.runs.flat import FlatBaselines, Method
from skillgraph.runs.rollouts import seed_for

DEFAULT_ARMS = ("none", "full", "dense-1", "hybrid-1", "hybrid-3", "system")
ONE_LOSS = ("align-only", "pref-only")
_OPTIONS = {"system": Options(), "general": Options(planner="general"), **ABLATIONS}
_NAMED = ("none", "full", "oracle", *_OPTIONS, *ONE_LOSS)
_TOP = re.compile(r"(bm25|dense|hybrid|system)-([1-9]\d*)")


class Injected(NamedTuple):
    text: str
    skills: int
    fell_back: bool = False


Arm = Callable[[Task], Injected]


def check_arm(name: str) -> None:
    if name not in _NAMED and not _TOP.fullmatch(name):
        names = ", ".join(_NAMED)
        raise InputError(
            f"There is no arm {name}. Name one of {names}, bm25-K, dense-K, hybrid-K or system-K."
        )


@dataclass(frozen=True)
class Arms:
    """Arms on the library of one engine. `planners` are forced on the arms of their names."""

    engine: Engine
    budget: int
    domain: str
    planners: Mapping[str, Planner] = field(default_factory=dict)

    @cached_property
    def _flat(self) -> FlatBaselines:
        return FlatBaselines(self.engine.snapshot, self.engine.encoder)

    @cached_property
    def skills(self) -> list[str]:
        snapshot = self.engine.snapshot
        return sorted(id for id, row in snapshot.rows.items() if snapshot.selectable[row])

    def arm(self, name: str) -> Arm:
        if name in ("none", "full"):
            fixed = self._whole(self.skills if name == "full" else [])
            return lambda task: fixed
        if name == "oracle":
            return lambda task: self._whole([id for id in task.gold or [] if id in self.engine.snapshot])
        top = _TOP.fullmatch(name)
        if top and top[1] != "system":
            return lambda task: self._whole(self._flat.rank(task.text, cast(Method, top[1]), int(top[2])))
        options = Options(top_k=int(top[2])) if top else _OPTIONS.get(name, Options())
        engine = Engine(
            self.engine.snapshot, self.engine.encoder, options, self.engine.roles, self.planners.get(name)
        )

        def select(task: Task) -> Injected:
            context = engine.context(task.text, self.budget, self.domain)
            return Injected(context.text, len(context.skills), bool(context.fallbacks))

        return select

    def on_part(self, name: str, size: int) -> Arm:
        """The arm on a library of `size` skills, which holds the task's gold skills and random others."""
        order = random.Random(0).sample(self.skills, len(self.skills))
        places = {id: place for place, id in enumerate(order)}
        built: dict[tuple[str, ...], Arm] = {}

        def select(task: Task) -> Injected:
            gold = [id for id in task.gold or [] if id in places]
            start = (places[gold[0]] if gold else seed_for(task) % len(order)) // size * size
            ids = list(dict.fromkeys([*gold, *(order[(start + i) % len(order)] for i in range(size))]))
            part = tuple(sorted(ids[: max(size, len(gold))]))
            if part not in built:
                built[part] = self._within(part).arm(name)
            return built[part](task)

        return select

    def _within(self, ids: tuple[str, ...]) -> "Arms":
        whole, encoder = self.engine.snapshot, self.engine.encoder
        part = Snapshot.build(map(whole.tree, ids), encoder, {id: whole.vector(id) for id in ids})
        return replace(
            self, engine=Engine(part.marked(registry=whole.registry), encoder, roles=self.engine.roles)
        )

    def _whole(self, ids: list[str]) -> Injected:
        """Whole skills, with no budget."""
        snapshot = self.engine.snapshot
        texts = (layout.whole(snapshot.tree(id), snapshot.registry.folders.get(id)) for id in ids)
        return Injected(layout.SEPARATOR.join(texts), len(ids))
