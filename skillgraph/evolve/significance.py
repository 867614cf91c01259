"""Whether paired differences in reward are more than luck. The unit of evidence is the task."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betainc, stdtrit

_STEPS = 60  # differences are rounded to this many parts of the largest


def worth(seeds: int, variance: float) -> float:
    """How many independent tasks one task is worth when it is run on several seeds.

    A reward in [0, 1] has a variance of 1/4 at most. More seeds average away the part that was measured
    between seeds, and the rest is assumed to stay. So a deterministic environment gains nothing.
    """
    share = min(4 * variance, 1.0)
    return 1 / (1 - share + share / seeds)


def p_value(differences: Sequence[float], replicates: float = 1.0) -> float:
    """The chance of so large a sum if candidate and incumbent are equally good, by the better of two tests."""
    if sum(differences) <= 0:
        return 1.0
    return min(1.0, 2 * min(sign_flips(differences), fair_coins(differences, replicates)))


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
