"""Fixed ways to choose what a rewriter gets, as ablations of the verifier. None of them asks a model."""

from collections.abc import Sequence

from skillgraph.engine.roles import Request, Verdict, Visit
from skillgraph.graph.registry import VerifierRule


class _Strategy:
    def judge(
        self, request: Request, visits: Sequence[Visit], rules: Sequence[VerifierRule]
    ) -> list[Verdict]:
        return [self.verdict(visit) for visit in visits]

    def verdict(self, visit: Visit) -> Verdict:
        raise NotImplementedError


class ParentOnly(_Strategy):
    """Rewrite each partial skill in one piece."""

    def verdict(self, visit: Visit) -> Verdict:
        return Verdict("rewrite", "parent-only")


class RewriteAll(_Strategy):
    """Judge nothing, and rewrite every leaf of each partial skill."""

    def verdict(self, visit: Visit) -> Verdict:
        return Verdict("decompose" if visit.tree.below[visit.position] else "rewrite", "rewrite-all")


class RewriteFrontier(_Strategy):
    """Drill down as the local verifier does, and rewrite every unit that it would accept."""

    def verdict(self, visit: Visit) -> Verdict:
        return visit.default._replace(action="rewrite") if visit.default.action == "accept" else visit.default
