"""From failures to findings: missing, wrong or harmful knowledge on one side, wrong routing on the other."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from skillgraph.evolve.blame import Blame
from skillgraph.evolve.episodes import Episode, plain
from skillgraph.evolve.feedback import Advice, shared_feedback
from skillgraph.evolve.forms import Form, is_bare, learn_form
from skillgraph.evolve.privacy import Privacy
from skillgraph.index.snapshot import Snapshot

Cause = Literal["missing", "wrong", "harmful", "routing", "unexplained"]

_URGENCY = {"harmful": 0, "wrong": 0, "missing": 0, "routing": 1, "unexplained": 2}
_SMALL_GROUP = 4
_ALIKE = 0.45  # the cosine from which a task is of another's kind, or a skill's own
_ANSWER_CHARS = 200
_TRACE_LINES = 12


@dataclass(frozen=True)
class Finding:
    """Failures with one cause. `passes` are tasks of the same kind that went well.

    `skill` is the one that is wrong or harmful, or that should have been shown. `text` is what in it is
    wrong or harmful; it is empty if the whole skill harms.
    """

    cause: Cause
    failures: list[Episode]
    passes: list[Episode] = field(default_factory=list)
    advice: Advice | None = None
    skill: str | None = None
    text: str = ""


class Diagnosis:
    """What the episodes of the writer's tasks say about a snapshot."""

    def __init__(self, episodes: Sequence[Episode], snapshot: Snapshot, blames: Sequence[Blame] = ()) -> None:
        self.episodes = episodes
        self.snapshot = snapshot
        self._blames = blames
        ranked = sorted({id for episode in episodes for id in episode.context.ranking})
        self.trees = {id: snapshot.tree(id) for id in ranked}
        self.privacy = Privacy(episodes, (tree.description for tree in self.trees.values()))

    @cached_property
    def form(self) -> Form | None:
        bare = {id: tree.description for id, tree in self.trees.items() if is_bare(tree)}
        said = [(bare[id], each.output) for each in self.episodes for id in each.shown if id in bare]
        return learn_form(list(bare.values()), said)

    @cached_property
    def findings(self) -> list[Finding]:
        """Every failure is in exactly one."""
        found = [Finding("harmful", each.failures, skill=each.skill, text=each.text) for each in self._blames]
        found += [self._explain(advice, failures) for advice, failures in self._advised]
        for more in self._from_traces, self._harmful_skills, self._unexplained:
            explained = {episode for finding in found for episode in finding.failures}
            found += more([each for each in self.episodes if each.failed and each not in explained])
        return found

    def pressing(self) -> list[Finding]:
        """The findings of several failures: knowledge before routing, and then the largest first."""
        several = [finding for finding in self.findings if len(finding.failures) > 1]
        return sorted(several, key=lambda each: (_URGENCY[each.cause], -len(each.failures)))

    @cached_property
    def _advised(self) -> list[tuple[Advice, list[Episode]]]:
        blamed = {episode for blame in self._blames for episode in blame.failures}
        groups = shared_feedback([e for e in self.episodes if e.failed and e not in blamed], self.privacy)
        known = {plain(answer) for answer in self._answers.values()} | self._passed.keys()
        settled = []
        for advice, failures in groups:
            sure = [answer for answer in advice.answers if plain(answer) in known]
            settled.append((advice._replace(answers=(max(sure, key=len),)) if sure else advice, failures))
        return settled

    @cached_property
    def _answers(self) -> dict[str, str]:
        """What each skill of the library's form tells the agent to say."""
        form = self.form
        read = {id: form.read(t.description) for id, t in self.trees.items() if form and is_bare(t)}
        return {id: slots[form.answer] for id, slots in read.items() if form and slots}

    @cached_property
    def _passed(self) -> dict[str, list[Episode]]:
        passed = defaultdict(list)
        for episode in self.episodes:
            if not episode.failed and plain(episode.output):
                passed[plain(episode.output)].append(episode)
        return dict(passed)

    @cached_property
    def _pull(self) -> dict[str, Counter[str]]:
        """For each skill, how strongly the tasks with each right answer are drawn to it.

        That is their mean reciprocal rank, and more if the skill is named after the answer.
        """
        groups = {answer: list(passes) for answer, passes in self._passed.items()}
        for advice, failures in self._advised:
            groups.setdefault(_key(advice), []).extend(failures)
        pull: dict[str, Counter[str]] = defaultdict(Counter)
        for answer, members in groups.items():
            for episode in members:
                for rank, id in enumerate(episode.context.ranking, 1):
                    pull[id][answer] += 1 / rank / max(len(members), _SMALL_GROUP)  # type: ignore[assignment]
        for id, tree in self.trees.items():
            pull[id][plain(tree.name)] += 1
        return pull

    def _misleads(self, id: str, said: str) -> str | None:
        """The answer that a skill's own tasks need, if that is clearly not what it says."""
        pull = self._pull[id]
        needed, strength = pull.most_common(1)[0]
        others = [(answer, each) for answer, each in pull.most_common(2) if answer != plain(self.trees[id].name)]
        if strength == 1 and others:  # a name that is no task's answer says nothing
            needed, strength = others[0]
        return needed if strength > 0.25 and pull[plain(said)] < strength / 3 else None

    def _explain(self, advice: Advice, failures: list[Episode]) -> Finding:
        key = _key(advice)
        passes = self._passed.get(key, [])
        near = sorted({id for e in failures for id in e.context.ranking}, key=lambda i: (-self._pull[i][key], i))
        for id in near:
            said = self._answers.get(id) or self._echoed(id, failures)
            if said and plain(said) != key and self._misleads(id, said) == key:
                return Finding("wrong", failures, passes, advice, id, said)
        holders = [id for id, said in self._answers.items() if plain(said) == key and not self._misleads(id, said)]
        if not holders and len(advice.answers) == 1:
            holders = [id for id in near if id not in self._answers and f" {key} " in self._wording(id)]
        if holders:
            return Finding("routing", failures, passes, advice, max(holders, key=lambda i: self._pull[i][key]))
        return Finding("missing", failures, passes, advice)

    def _wording(self, id: str) -> str:
        tree = self.trees[id]
        return f" {plain(tree.description + ' ' + tree.text()[tree.body :])} "

    def _echoed(self, id: str, failures: list[Episode]) -> str | None:
        """The output that two or more failures took from a skill that they were shown."""
        outputs = Counter(e.output.strip() for e in failures if id in e.shown and len(e.output) < _ANSWER_CHARS)
        repeated = (output for output, count in outputs.most_common() if count > 1 and plain(output))
        return next((output for output in repeated if f" {plain(output)} " in self._wording(id)), None)

    def _from_traces(self, failures: list[Episode]) -> Iterator[Finding]:
        """Failures that lack steps which the successes most like them share."""
        passes = [episode for episode in self.episodes if episode.trace and not episode.failed]
        if len(passes) < 2:
            return
        steps = {episode: self._steps(episode) for episode in [*passes, *failures]}
        vectors = np.array([episode.vector for episode in passes])
        groups: dict[tuple[str, ...], tuple[list[Episode], dict[Episode, None]]] = {}
        for failure in failures:
            cosines = vectors @ failure.vector
            first, second = (passes[i] for i in np.argsort(-cosines, kind="stable")[:2])
            lacked = [step for step in steps[first] if step in steps[second] and step not in steps[failure]]
            if lacked and cosines.max() >= _ALIKE:
                members, models = groups.setdefault(tuple(lacked[:_TRACE_LINES]), ([], {}))
                members.append(failure)
                models |= dict.fromkeys((first, second))
        for lesson, (members, models) in groups.items():
            if len(members) > 1:
                listed = "".join(f"\n- {step}" for step in lesson)
                yield Finding("missing", members, list(models), Advice(f"These steps worked:\n{listed}", ()))

    def _steps(self, episode: Episode) -> dict[str, None]:
        lines = (re.sub(r"^\s*(?:\d+[.)]|[-*])\s+", "", line) for line in episode.trace.splitlines())
        return dict.fromkeys(filter(plain, (self.privacy.shared(line)[:_ANSWER_CHARS] for line in lines)))

    def _harmful_skills(self, failures: list[Episode]) -> Iterator[Finding]:
        """Skills with which no task has passed."""
        cleared = {id for episode in self.episodes if not episode.failed for id in episode.shown}
        for id, _ in Counter(id for episode in failures for id in episode.shown).most_common():
            shown = [episode for episode in failures if id in episode.shown]
            if id not in cleared and len(shown) > 1:
                failures = [episode for episode in failures if id not in episode.shown]
                yield Finding("harmful", shown, skill=id)

    def _unexplained(self, failures: list[Episode]) -> Iterator[Finding]:
        groups = defaultdict(list)
        for episode in failures:
            groups[next(iter(episode.shown), None)].append(episode)
        return (Finding("unexplained", members, skill=id) for id, members in groups.items())

    def is_about(self, id: str, episodes: Sequence[Episode]) -> bool:
        """Whether these are the tasks that a skill was written for, and not strays that were routed to it."""
        return float(np.mean([episode.vector @ self.snapshot.vector(id) for episode in episodes])) >= _ALIKE


def _key(advice: Advice) -> str:
    return plain(advice.answers[0] if len(advice.answers) == 1 else advice.sentence)
