"""Improve the library from failures, review what was proposed, and forget a task."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from skillgraph.api.graph_source import repository
from skillgraph.api.usage import Usage
from skillgraph.api.workspace import Workspace
from skillgraph.engine.engine import DEFAULT_DOMAIN
from skillgraph.errors import ConflictError, InputError, NotFoundError, SettingsError
from skillgraph.evolve.allowance import Allowance
from skillgraph.evolve.bench import Bench
from skillgraph.evolve.candidates import Several, Writer
from skillgraph.evolve.ledger import Ledger
from skillgraph.evolve.local_writer import LocalWriter
from skillgraph.evolve.loop import Loop
from skillgraph.evolve.options import Options
from skillgraph.evolve.proposals import Proposal, read_proposals
from skillgraph.evolve.report import Report
from skillgraph.formats.tasks import Task, read_tasks
from skillgraph.progress import bar
from skillgraph.runs.environment import Environment, Function, load_environment
from skillgraph.runs.observations import GraphJournal
from skillgraph.runs.runner import Execution, Runner
from skillgraph.train.renderer.targets import forget_targets

Tasks = str | Path | Iterable[Task]

WriterName = Literal["auto", "local", "llm"]
Tell = Callable[[str], None]

_FORMAT = 1


@dataclass(frozen=True)
class Forgotten:
    """How many `records` and `proposals` lost their text, and the `revisions` that the task led to."""

    tasks: int
    records: int
    proposals: int
    revisions: list[dict[str, Any]]


@dataclass(frozen=True)
class _Setup:
    """What a run was given, so that its proposals can be checked again."""

    tasks: Tasks | None
    reported: bool
    env: str | Function | Environment | None
    env_tag: str
    options: Options


class Evolution:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._repository = repository(workspace, writing=True)
        self._setups: dict[str, _Setup] = {}

    def run(
        self,
        tasks: Tasks | None,
        env: str | Function | Environment,
        rollouts: int,
        *,
        env_tag: str = "",
        reported: bool = False,
        writer: WriterName | Writer = "auto",
        execution: Execution | None = None,
        tell: Tell = lambda line: None,
        **options: Any,
    ) -> Report:
        """Evolve the head, within `rollouts` calls of the environment. `options` are fields of `Options`.

        `reported` adds the tasks that agents have reported on. The "auto" writer is the local one, joined
        by the language model if the settings name one. `tell` is given a line at each step.
        """
        given = {name: value for name, value in options.items() if value is not None}
        defaults: dict[str, Any] = {"domain": DEFAULT_DOMAIN, "budget": self._workspace.settings.budget}
        tasks = (
            Path(tasks).expanduser().absolute() if isinstance(tasks, str | Path) else tasks and list(tasks)
        )
        setup = _Setup(
            tasks, reported, load_environment(env, env_tag), env_tag, Options(rollouts, **defaults | given)
        )
        run = os.urandom(6).hex()
        with self._bench(setup, execution) as bench:
            chosen = self._writer(writer, bench.allowance, tell) if isinstance(writer, str) else writer
            loop = Loop(Ledger(self._repository, run), bench, self._tasks(setup), tell)
            self._remember(run, setup)
            progress = loop.run(chosen)
        return Report(
            run,
            {"given": progress.given, "writing": progress.writing, "confirming": progress.confirming},
            bench.noise.seeds,
            progress.points,
            read_proposals(self._workspace.store, ids=list(progress.trials)),
            bench.allowance.runner.spend,
            rollouts,
            bench.allowance.written,
            progress.stopped,
        )

    def proposals(self, status: str | None = "pending") -> list[Proposal]:
        """Those that are pending, committed, rejected or deferred; with None, all."""
        return read_proposals(self._workspace.store, status)

    def proposal(self, id: str) -> Proposal:
        return read_proposals(self._workspace.store, ids=[id])[0]

    def accept(
        self,
        *ids: str,
        tasks: Tasks | None = None,
        env: str | Function | Environment | None = None,
        env_tag: str | None = None,
        rollouts: int | None = None,
        execution: Execution | None = None,
    ) -> list[Proposal]:
        """Check pending proposals again on the current head, and commit those that hold.

        Returns them all. The tasks, environment and cap are by default those of the run that made them.
        """
        proposals = read_proposals(self._workspace.store, ids=ids)
        for each in proposals:
            if each.status != "pending":
                raise ConflictError(
                    f"Proposal {each.id} is {each.status}: {each.verdict}. Name a pending one."
                )
        for run in dict.fromkeys(each.run for each in proposals):
            saved = self._recall(run)
            options = (
                saved.options if saved else Options(rollouts or 1, budget=self._workspace.settings.budget)
            )
            setup = _Setup(
                tasks or (saved.tasks if saved else None),
                not tasks and bool(saved and saved.reported),
                env or (saved.env if saved else None),
                (saved.env_tag if saved else "") if env_tag is None else env_tag,
                replace(options, dry_run=False, rollouts=options.rollouts if rollouts is None else rollouts),
            )
            if not (setup.env and (setup.tasks or setup.reported) and (saved or rollouts)):
                raise InputError(
                    f"This home cannot repeat run {run}. Give --tasks, --env and --rollouts to check with."
                )
            with self._bench(setup, execution) as bench:
                loop = Loop(Ledger(self._repository, run), bench, self._tasks(setup))
                loop.accept([each.trial() for each in proposals if each.run == run])
            rollouts = None if rollouts is None else max(1, rollouts - bench.allowance.runner.spend.calls)
        return read_proposals(self._workspace.store, ids=ids)

    def reject(self, *ids: str, reason: str = "") -> list[Proposal]:
        """Neither these nor their rivals are proposed again. Rejecting a committed one does not undo it."""
        read_proposals(self._workspace.store, ids=ids)
        verdict = "rejected by a person" + (f": {reason}" if reason else "")
        self._workspace.store.write("evolve/decline", ids=list(ids), verdict=verdict)
        return read_proposals(self._workspace.store, ids=ids)

    def forget(self, task: str, every: bool = False) -> Forgotten:
        """Erase the text, outputs, traces and feedback of the task with this id, key or text. Skills stay.

        An id that tasks of different texts share is refused, unless `every` one is meant.
        """
        store, usage = self._workspace.store, Usage(self._workspace)
        # This also delivers what waits in the journal, which would otherwise bring the text back.
        texts = {each.text for each in usage.tasks() if task in (each.id, each.text)}
        found = store.read("evolve/find_tasks", name=task)
        texts, keys = texts | {row["text"] for row in found if row["text"]}, [row["key"] for row in found]
        if not found and not texts:
            raise NotFoundError(f"The graph has no task {task!r}. Give its id or its whole text.")
        if len(texts) > 1 and not every:
            raise InputError(
                f"{len(texts)} different tasks have the id {task!r}. Give the whole text, or --all."
            )
        (counts,) = store.write("evolve/forget", keys=keys, verdict="a task that it drew on was forgotten")
        for text in texts:
            usage.forget(text)
        forget_targets(self._workspace.settings.folder("llm"), texts)
        return Forgotten(len(keys), **counts, revisions=store.read("evolve/led_to", keys=keys))

    @contextmanager
    def _bench(self, setup: _Setup, execution: Execution | None) -> Iterator[Bench]:
        assert setup.env
        options, journal = setup.options, GraphJournal(self._workspace.store)
        environment = load_environment(setup.env, setup.env_tag)
        with (
            bar("Rollouts", options.rollouts) as advance,
            Runner(environment, journal, options.rollouts, options.domain, execution, advance) as runner,
        ):
            yield Bench(Allowance(runner, options.tokens), self._workspace.task_encoder, options)

    def _tasks(self, setup: _Setup) -> list[Task]:
        tasks = read_tasks(setup.tasks) if isinstance(setup.tasks, str | Path) else list(setup.tasks or ())
        tasks += Usage(self._workspace).tasks() if setup.reported else []
        if not tasks:
            raise InputError(
                "There are no tasks. Give --tasks FILE, or --reported once agents have reported some."
            )
        return tasks

    def _writer(self, name: str, allowance: Allowance, tell: Tell) -> Writer:
        if name not in ("auto", "local", "llm"):
            raise InputError(f"There is no writer {name!r}. Give auto, local or llm.")
        if name == "local":
            return LocalWriter()
        from skillgraph.evolve.llm_writer import ModelWriter
        from skillgraph.models.llm import load_model

        if model := load_model(self._workspace.settings, "writer"):
            writer = ModelWriter(model, allowance, tell)
            return writer if name == "llm" else Several([LocalWriter(), writer])
        if name == "llm":
            raise SettingsError(
                "No language model is named. Set SKILLGRAPH_LLM_URL and SKILLGRAPH_LLM_MODEL."
            )
        return LocalWriter()

    def _remember(self, run: str, setup: _Setup) -> None:
        """In the home and not in the graph, since whoever can write there must not choose what we run."""
        self._setups[run] = setup
        target = setup.env.target if isinstance(setup.env, Environment) else None
        saved = {
            "format": _FORMAT,
            "tasks": str(setup.tasks) if isinstance(setup.tasks, Path) else None,
            "reported": setup.reported,
            "env": target if isinstance(target, str) else None,
            "env_tag": setup.env_tag,
            "options": asdict(setup.options),
        }
        (self._workspace.settings.folder("evolution") / f"{run}.json").write_text(json.dumps(saved), "utf-8")

    def _recall(self, run: str) -> _Setup | None:
        path = self._workspace.settings.folder("evolution") / f"{run}.json"
        if run in self._setups or not run.isalnum() or not path.exists():
            return self._setups.get(run)
        saved = json.loads(path.read_text("utf-8"))
        if saved.pop("format") > _FORMAT:
            raise SettingsError(f"{path} was written by a newer skillgraph. Upgrade this one.")
        return _Setup(**saved | {"options": Options(**saved["options"])})
