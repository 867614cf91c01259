"""The degree-corrected random walk with restart."""

import math

import numpy as np

from skillgraph.index.segment import Floats, Ints


def walk(
    edges: tuple[Ints, Ints, Floats],
    seeds: Floats,
    restart: float = 0.2,
    correction: float = 0.5,
    degrees: Floats | None = None,
    tolerance: float = 1e-8,
) -> Floats:
    """Solve s = restart · e + (1 − restart) · P s, where P is D^−α · W · D^−α with its columns normalised.

    `edges` are the entries (i, j, weight) of W, for the steps from j to i. `seeds` is e before it is scaled
    to sum to 1, and `correction` is α. `degrees` are W's column sums unless given: in a part of a larger
    graph, they are the whole graph's. What cannot leave a node returns to the seeds.
    We iterate because each step costs O(edges) and shrinks the L1 error by 1 − restart at least. On a
    graph this small, building a scipy matrix would take longer than the whole walk.
    """
    size, start = len(seeds), seeds / seeds.sum()
    targets, sources, weights = edges
    if degrees is None:
        degrees = np.bincount(sources, weights, size)
    damping = np.where(degrees > 0, degrees, 1.0) ** -correction
    weights = weights * damping[targets]  # the source's own factor cancels in the normalisation
    leaving = np.bincount(sources, weights, size)
    steps = (1 - restart) * weights / leaving[sources]
    # Mass that returns from dead ends has the shape of the seeds, so it only scales the solution.
    scores = wave = start
    for _ in range(math.ceil(math.log(tolerance, 1 - restart)) if restart < 1 else 0):
        wave = np.bincount(targets, steps * wave[sources], size)
        scores = scores + wave
    return np.asarray(scores / scores.sum())
