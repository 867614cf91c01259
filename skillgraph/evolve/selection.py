"""Choose among candidates on the writer's tasks, and confirm the winners on tasks that no writer saw."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from skillgraph.errors import ConflictError, SkillGraphError
from skillgraph.evolve.bench import Bench, Case, Comparison
from skillgraph.evolve.candidates import Candidate
from skillgraph.evolve.diagnosis import Diagnosis
from skillgraph.evolve.routing import induce
from skillgraph.evolve.significance import Noise, holm, least_mean, p_value
from skillgraph.evolve.state import State
from skillgraph.graph.edits import Add, Delete, Edit, SetRule, TextEdit

Status = Literal["open", "confirmed", "committed", "pending", "rejected", "deferred"]

# The chances with which luck may pass for a gain: in one edit, and in many small edits taken together.
_ALONE, _TOGETHER = 0.035, 0.01
_WARY = 2.5  # how much smaller those are where rewards look like coin flips
_ONCE_PROVEN = 0.3
_PROMISING = 0.25  # where rewards are noisy, the p-value on the writer's tasks from which a winner goes on
_HARMFUL = 0.05  # the p-value of a loss at which even a true duplicate stays
_SELECTING, _CONFIRMING = 40, 80  # the most tasks in one comparison, for each skill
_CLEARLY = 0.1  # of one task's reward: how much better a later rival must be
_NO_ROLLOUTS = "the rollouts ran out before it was checked"


@dataclass(eq=False)
class Trial:
    """A candidate and how it fared. `edits` are its own with what they induce, and `skills` those they touch.

    `gaps` are the keys of the reports that led to it, and `footing` is that of its edits when it was judged.
    One that is `deferred` was not judged, and may come again.
    """

    id: str
    candidate: Candidate
    gaps: Sequence[str] = ()
    edits: list[Edit] = field(default_factory=list)
    skills: set[str] = field(default_factory=set)
    footing: dict[str, str] = field(default_factory=dict)
    diff: str = ""
    status: Status = "open"
    verdict: str = ""
    selection: Comparison | None = None
    confirmation: Comparison | None = None
    p: float | None = None
    version: int | None = None

    def end(self, status: Status, verdict: str) -> None:
        self.status, self.verdict = status, verdict

    @property
    def unpaid(self) -> bool:
        return self.verdict == _NO_ROLLOUTS

    @property
    def saves(self) -> bool:
        """Whether it is there to save context, not to gain reward."""
        return self.candidate.purpose in ("merging", "saving")


class Selection:
    """One iteration's contest against the `state` that is the incumbent. `trials` gathers every candidate."""

    def __init__(
        self, bench: Bench, state: State, writing: Sequence[Case], confirming: Sequence[Case]
    ) -> None:
        self._bench, self._state, self._writing, self._confirming = bench, state, writing, confirming
        self.trials: list[Trial] = []

    def admit(self, candidate: Candidate, diagnosis: Diagnosis) -> Trial:
        """Reject what cannot be applied, breaks a lock, changes nothing or copies from one task."""
        gaps, state = [episode.gap for episode in candidate.failures], self._state
        trial = Trial(candidate.id, candidate, gaps, list(candidate.edits))
        self.trials.append(trial)
        if candidate.flaw:
            trial.end("rejected", candidate.flaw)
            return trial
        try:
            trial.edits = induce(candidate.edits, state)
            trial.skills, trial.footing = state.touched(trial.edits), state.footing(trial.edits)
            trial.diff = state.diff(trial.edits)
        except SkillGraphError as error:
            trial.end("rejected", f"it cannot be applied: {error}")
            return trial
        old = " ".join(
            state.snapshot.tree(id).text() + f" {id}" for id in trial.skills if id in state.snapshot
        )
        if not trial.diff:
            trial.end("rejected", "it changes nothing")
        elif diagnosis.privacy.copies(" ".join(map(_written, trial.edits)), old):
            trial.end("rejected", "it copies a name, number or address that belongs to one task")
        elif any(isinstance(edit, Delete) and diagnosis.may_be_needed(edit.unit) for edit in trial.edits):
            trial.end("rejected", "it retires a whole skill, which is not shown to fail its own tasks")
        return trial

    def choose(self, rivals: Iterable[Trial], floor: int) -> Trial | None:
        """The rival that gains most on the writer's tasks, if any gains. Earlier ones win ties."""
        best: Trial | None = None
        for trial in rivals:
            if trial.status == "open":
                self._try(trial, floor)
            if trial.status != "open" or not trial.selection:
                continue
            if best and best.selection and trial.selection.j < best.selection.j + _CLEARLY:
                trial.end("rejected", "a rival did as well or better")
                continue
            if best:
                best.end("rejected", "a rival did better")
            best = trial
            if trial.selection.gain >= sum(1 - episode.reward for episode in trial.candidate.failures):
                break
        return best

    def _try(self, trial: Trial, floor: int) -> None:
        """First on the failures that it is meant for, which is cheap, and then on their neighbours too."""
        old, new, bench = self._state, self._state.after(trial.edits), self._bench
        keys = {episode.key for episode in trial.candidate.failures}
        own = [case for case in self._writing if case.key in keys][: _SELECTING // 2]
        trial.selection = bench.compare(old, new, own, floor)
        least = min(trial.candidate.least, len(own) / 2) if len(own) < len(keys) else trial.candidate.least
        if trial.selection and (trial.selection.gain <= 0 or trial.selection.gain < least):
            if _only_trims(trial) and trial.selection.gain == 0 and trial.selection.j > 0:
                trial.candidate = replace(trial.candidate, purpose="saving")
                return trial.end("deferred", "it gains nothing, but may save context")
            return trial.end("rejected", "it does not mend the failures that it was written for")
        if trial.selection:
            near = dict.fromkeys([*own, *bench.near(old, new, trial.skills, self._writing)])
            trial.selection = bench.compare(old, new, list(near), floor, _SELECTING * len(trial.skills))
        if not trial.selection:
            trial.end("deferred", _NO_ROLLOUTS)
        elif not trial.selection.helps:
            trial.end("rejected", "it costs other tasks as much as it gains")
        elif bench.noisy and trial.selection.p > _PROMISING:
            trial.end("rejected", "its gain on the writer's tasks is within the noise")
        return None

    def confirm(self, winners: Sequence[Trial], floor: int, proven: bool) -> list[Trial]:
        """Those that help the confirming tasks, and by more than luck, alone or as one of many.

        Ten tasks a skill cannot prove one repair. So the winners that fail Holm's test are tested as a
        family, the losers among them included. If the family gains, its members that gain are kept.
        Once a steady environment is `proven` to be no coin, by any edit of the run, a weaker test will do.
        """
        tested: dict[Trial, Comparison] = {}
        for trial in _compatible(winners):
            trial.confirmation = self._on_confirming(trial, floor)
            if trial.confirmation:
                tested[trial], trial.p = trial.confirmation, trial.confirmation.p
            else:
                trial.end("deferred", _NO_ROLLOUTS)
        strictness = _WARY if self._bench.erratic and not proven else 1
        alone = holm([strictness * comparison.p for comparison in tested.values()], _ALONE)
        families: dict[str, dict[Trial, Comparison]] = defaultdict(dict)
        for i, (trial, comparison) in enumerate(tested.items()):
            if i in alone:
                _settle(trial, comparison, True, "alone")
            else:
                families[trial.candidate.purpose][trial] = comparison
        for family in families.values():
            p = _pooled(family.values(), self._bench.noise) * len(families)
            for trial, comparison in family.items():
                trial.p = min(p, 1.0) if len(family) > 1 else trial.p
                _settle(
                    trial,
                    comparison,
                    strictness * p <= _TOGETHER,
                    f"as one of {len(family)} {trial.candidate.purpose} edits",
                )
        proven = proven or any(trial.status == "confirmed" for trial in tested)
        for trial, comparison in tested.items() if proven and not self._bench.noisy else ():
            if trial.status != "confirmed" and comparison.p <= _ONCE_PROVEN:
                trial.p = comparison.p
                _settle(trial, comparison, True, "in an environment that other edits have proven")
        kept = [trial for trial in tested if trial.status == "confirmed"]
        return sorted(kept, key=lambda trial: -tested[trial].j)

    def _on_confirming(self, trial: Trial, floor: int) -> Comparison | None:
        new = self._state.after(trial.edits)
        near = self._bench.near(self._state, new, trial.skills, self._confirming)
        return self._bench.compare(self._state, new, near, floor, _CONFIRMING * len(trial.skills))

    def still_holds(self, trial: Trial) -> bool:
        """Check an edit that was confirmed on an earlier state. If the rollouts run out, it stays pending."""
        try:
            moved = [
                unit for unit, now in self._state.footing(trial.edits).items() if trial.footing[unit] != now
            ]
            if moved:
                raise ConflictError(f"{moved[0]} has changed since. Run evolve again for a new proposal.")
            trial.diff = self._state.diff(trial.edits)
        except SkillGraphError as error:
            trial.end("deferred", str(error))
            return False
        if trial.saves:
            self.vouch(trial)
        elif found := self._on_confirming(trial, 0):
            trial.confirmation = found
            if not found.helps:
                trial.end("rejected", "it no longer helps the confirming tasks on the current head")
        else:
            trial.end("pending", _NO_ROLLOUTS)
        return trial.status == "confirmed"

    def vouch(self, trial: Trial) -> bool:
        """Confirm an edit that only saves. A merge of duplicates must not be shown to harm, and a rule must
        be shown to harm less than the margin.
        """
        bench, new = self._bench, self._state.after(trial.edits)
        found = trial.confirmation = bench.compare(self._state, new, self._confirming)
        if not found:
            trial.end("deferred", _NO_ROLLOUTS)
            return False
        differences = list(found.rewards.values())
        if trial.candidate.purpose == "merging":
            safe = p_value([-each for each in differences], found.noise) > _HARMFUL
        else:
            # One imagined loss keeps a handful of ties from passing for proof.
            every = [-1.0, *differences, *[0.0] * (len(self._confirming) - len(differences))]
            safe = found.j > 0 and least_mean(every) > -bench.options.margin
        if safe:
            trial.end("confirmed", "it saves text, and is not seen to harm the confirming tasks")
        else:
            trial.end("rejected", "it saves text, but reward is not shown to hold")
        return safe


def _written(edit: Edit) -> str:
    if isinstance(edit, SetRule):
        return " ".join([*edit.rule.when, edit.rule.reason])
    new_id = edit.unit if isinstance(edit, Add) and edit.place == "new" else ""
    return f"{new_id} {getattr(edit, 'text', None) or ''}"


def _only_routes(trial: Trial) -> bool:
    return not any(isinstance(edit, TextEdit) for edit in trial.edits)


def _only_trims(trial: Trial) -> bool:
    """Whether it only routes parts of skills. Hiding a skill from tasks that fail anyway is no saving."""
    return all(isinstance(edit, SetRule) and edit.rule.unit not in trial.skills for edit in trial.edits)


def _compatible(winners: Sequence[Trial]) -> list[Trial]:
    """Of winners that rewrite one skill or rule, or mend the same tasks, the best goes on. The rest wait."""
    kept, taken, mended = [], set[str](), set[str]()
    for trial in sorted(winners, key=lambda trial: -(trial.selection.gain if trial.selection else 0)):
        claims = {*trial.footing, *(() if _only_routes(trial) else trial.skills)}
        mends = (
            {key for key, each in trial.selection.rewards.items() if each > 0} if trial.selection else set()
        )
        if claims & taken or mends <= mended:
            trial.end("deferred", "it overlaps a better edit")
        else:
            kept.append(trial)
            taken, mended = taken | claims, mended | mends
    return kept


def _pooled(comparisons: Iterable[Comparison], noise: Noise) -> float:
    """A task that several of the edits reach counts once, with its mean."""
    by_task = defaultdict(list)
    for comparison in comparisons:
        for key, difference in comparison.rewards.items():
            by_task[key].append(difference)
    return p_value([fmean(each) for each in by_task.values()], noise)


def _settle(trial: Trial, comparison: Comparison, significant: bool, how: str) -> None:
    if not comparison.helps:
        trial.end("rejected", "it does not help tasks that its writer did not see")
    elif significant:
        trial.end("confirmed", f"confirmed {how}")
    else:
        trial.end("rejected", "its gain on the confirming tasks may be luck")
