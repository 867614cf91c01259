"""Whether paired differences in reward are more than luck. The unit of evidence is the task."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, betainc, betaln, stdtrit

_STEPS = 60  # differences are rounded to this many parts of the largest
_PRIOR = 2  # imagined placebos of each outcome


class Noise(NamedTuple):
    """How an environment varies by itself. Each task is run on `seeds`, with a `variance` between them.

    Of some `placebos`, runs with an idle sentence added to the context, `flips` changed the reward.
    """

    seeds: int = 1
    variance: float = 0.0
    placebos: int = 0
    flips: float = 0.0

    @property
    def replicates(self) -> float:
        """How many independent tasks one task is worth.

        A reward in [0, 1] has a variance of 1/4 at most. More seeds average away the part that was measured
        between seeds, and the rest is assumed to stay. So a deterministic environment gains nothing.
        """
        share = min(4 * self.variance, 1.0)
        return 1 / (1 - share + share / self.seeds)


def p_value(differences: Sequence[float], noise: Noise) -> float:
    """The chance of so large a sum if both states are equally good, by the better of two tests."""
    if sum(differences) <= 0:
        return 1.0
    bounded = min(fair_coins(differences, noise.replicates), placebo(differences, noise))
    return min(1.0, 2 * min(sign_flips(differences), bounded))


def sign_flips(differences: Sequence[float]) -> float:
    """The paired permutation test, by convolution. It is the stronger where most tasks are ties."""
    steps = np.rint(np.array(differences) * _STEPS / np.abs(differences).max()).astype(int)
    steps //= np.gcd.reduce(steps)
    chances = np.ones(1)
    for size in np.abs(steps[steps != 0]).tolist():
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    return float(chances[steps[steps > 0].sum() :].sum())


def fair_coins(differences: Sequence[float], replicates: float = 1.0) -> float:
    """The chance under the noisiest rewards that there can be. It is the stronger where few tasks all gain.

    With both rewards fair coins on n tasks, n + Σ differences is Binomial(2n, 1/2).
    """
    tosses, heads = 2 * len(differences) * replicates, (len(differences) + sum(differences)) * replicates
    return float(betainc(heads, tosses - heads + 1, 0.5))


def placebo(differences: Sequence[float], noise: Noise) -> float:
    """The chance if an edit flips rewards as often as the placebos did, and either way alike.

    The number of flips k is beta-binomial, and the wins among them Binomial(k, 1/2). One task proves nothing.
    """
    n, net = len(differences), math.floor(sum(differences) + 1e-9)
    if net < 2:
        return 1.0
    k, a, b = np.arange(net, n + 1), noise.flips + _PRIOR, noise.placebos - noise.flips + _PRIOR
    chances = np.exp(betaln(k + a, n - k + b) - betaln(a, b) - betaln(k + 1, n - k + 1)) / (n + 1)
    return float(chances @ bdtrc((k + net + 1) // 2 - 1, k, 0.5))


def holm(p_values: Sequence[float], level: float) -> set[int]:
    """The positions that pass Holm's step-down test, which errs at all with a chance of `level` at most."""
    passed: set[int] = set()
    for i in np.argsort(p_values, kind="stable").tolist():
        if p_values[i] > level / (len(p_values) - len(passed)):
            break
        passed.add(i)
    return passed


def least_mean(differences: Sequence[float]) -> float:
    """The lower end of the one-sided 95% t interval for the mean difference."""
    n = len(differences)
    if n < 2:
        return -1.0
    return float(np.mean(differences) - stdtrit(n - 1, 0.95) * np.std(differences, ddof=1) / np.sqrt(n))
